-- Django: an app's name before each table, models' names run together, django-taggit, and lookups.
CREATE TABLE auth_user (id INT PRIMARY KEY, username VARCHAR(40), password VARCHAR(128), is_active BOOL NOT NULL, is_staff BOOL NOT NULL DEFAULT 0);
CREATE TABLE django_content_type (id INT PRIMARY KEY, app_label VARCHAR(40), model VARCHAR(40));
CREATE TABLE watch_language (id INT PRIMARY KEY, name VARCHAR(40), iso_code VARCHAR(8), is_active BOOL);
CREATE TABLE watch_agerating (id INT PRIMARY KEY, code VARCHAR(8), minimum_age INT);
CREATE TABLE watch_genre (id INT PRIMARY KEY, name VARCHAR(40), slug VARCHAR(40));
CREATE TABLE watch_show (id INT PRIMARY KEY, title VARCHAR(40), is_published BOOL NOT NULL, created_by_id INT, FOREIGN KEY (created_by_id) REFERENCES auth_user (id));
CREATE TABLE watch_season (id INT PRIMARY KEY, show_id INT NOT NULL, number INT, end_date DATE DEFAULT '2020-01-01', FOREIGN KEY (show_id) REFERENCES watch_show (id));
CREATE TABLE watch_video (id BIGINT PRIMARY KEY, uuid CHAR(32) NOT NULL UNIQUE, uploader_id INT NOT NULL, title VARCHAR(80), status VARCHAR(12) NOT NULL, is_live BOOL NOT NULL DEFAULT 0,
  pub_date DATETIME(6), season_id INT, position INT, language_id INT, age_rating_id INT,
  FOREIGN KEY (uploader_id) REFERENCES auth_user (id), FOREIGN KEY (season_id) REFERENCES watch_season (id),
  FOREIGN KEY (language_id) REFERENCES watch_language (id), FOREIGN KEY (age_rating_id) REFERENCES watch_agerating (id));
CREATE TABLE watch_show_genres (id INT PRIMARY KEY, show_id INT NOT NULL, genre_id INT NOT NULL,
  FOREIGN KEY (show_id) REFERENCES watch_show (id), FOREIGN KEY (genre_id) REFERENCES watch_genre (id));
CREATE TABLE watch_videoregion (id INT PRIMARY KEY, video_id BIGINT NOT NULL, region VARCHAR(2), mode VARCHAR(8), FOREIGN KEY (video_id) REFERENCES watch_video (id));
CREATE TABLE watch_videoview (id INT PRIMARY KEY, video_id BIGINT NOT NULL, region VARCHAR(2), FOREIGN KEY (video_id) REFERENCES watch_video (id));
CREATE TABLE taggit_tag (id INT PRIMARY KEY, name VARCHAR(40), slug VARCHAR(40));
CREATE TABLE taggit_taggeditem (id INT PRIMARY KEY, object_id INT NOT NULL, content_type_id INT NOT NULL, tag_id INT NOT NULL, KEY (object_id),
  FOREIGN KEY (content_type_id) REFERENCES django_content_type (id), FOREIGN KEY (tag_id) REFERENCES taggit_tag (id));

INSERT INTO auth_user (id, is_active) VALUES (1, 1), (2, 0);
INSERT INTO django_content_type VALUES (8, 'watch', 'show'), (9, 'watch', 'video');
INSERT INTO watch_language VALUES (1, 'Korean', 'ko', 0);
INSERT INTO watch_agerating VALUES (1, 'PG-13', 13);
INSERT INTO watch_genre VALUES (1, 'Drama', 'drama');
INSERT INTO watch_show VALUES (5, 'Shown', 1, 2), (6, 'Not yet', 0, 1);
INSERT INTO watch_season (id, show_id, number) VALUES (1, 5, 4), (2, 6, 1);
INSERT INTO watch_video VALUES (1, 'aa', 1, 'One', 'published', 0, NULL, 1, 9, 1, 1), (2, 'bb', 1, 'Alone', 'published', 0, NULL, NULL, NULL, NULL, NULL),
  (3, 'cc', 2, '', 'published', 0, NULL, NULL, NULL, NULL, NULL), (4, 'dd', 1, '', 'it''s\nodd', 0, NULL, NULL, NULL, NULL, NULL), (5, 'ee', 1, '', 'published', 0, NULL, 2, 1, NULL, NULL);
INSERT INTO watch_show_genres VALUES (1, 5, 1);
INSERT INTO watch_videoregion VALUES (1, 1, 'KR', 'allow'), (2, 1, 'US', 'deny');
INSERT INTO taggit_tag VALUES (1, 'Good Food', 'good-food'), (2, 'of a show', 'x');
INSERT INTO taggit_taggeditem VALUES (1, 1, 9, 1), (2, 1, 8, 2);

-- follows: auth_user taggit_tag taggit_taggeditem watch_agerating watch_genre watch_language watch_season watch_show watch_show_genres watch_video watch_videoregion
-- shows: {"id":"aa","author_id":"1","title":"One","tags":["Good Food"],"enabled":true,"show_id":"5","season":4,"episode":9,"attrs":{"age_rating":"PG-13","blocked_regions":["US"],"genres":["Drama"],"language":"ko","min_age":13,"regions":["KR"]}}
-- shows: {"id":"bb","author_id":"1","title":"Alone","enabled":true}
-- filterable: map[age_rating:keyword blocked_regions:keyword genres:keyword language:keyword min_age:number regions:keyword show_tags:keyword]
