-- Episodes with no author, a composite key, several licences for a video, a category, and takedowns.
CREATE TABLE programme (id INT PRIMARY KEY, title VARCHAR(40), age_rating VARCHAR(8), type VARCHAR(8));
CREATE TABLE season (programme_id INT, no INT, hidden BOOL NOT NULL, PRIMARY KEY (programme_id, no), FOREIGN KEY (programme_id) REFERENCES programme (id));
CREATE TABLE category (id INT PRIMARY KEY, name VARCHAR(40));
CREATE TABLE episode (id BINARY(2) PRIMARY KEY, programme_id INT NOT NULL, season_no INT NOT NULL, no INT, title VARCHAR(40), length_sec INT, category_id INT,
  FOREIGN KEY (programme_id, season_no) REFERENCES season (programme_id, no), FOREIGN KEY (category_id) REFERENCES category (id));
CREATE TABLE licence (id INT PRIMARY KEY, episode_id BINARY(2) NOT NULL, territory CHAR(2), starts_at DATETIME, ends_at DATETIME, FOREIGN KEY (episode_id) REFERENCES episode (id));
CREATE TABLE takedown (id INT PRIMARY KEY, episode_id BINARY(2) NOT NULL, FOREIGN KEY (episode_id) REFERENCES episode (id));
CREATE TABLE mood (id INT PRIMARY KEY, name VARCHAR(40));
CREATE TABLE episode_mood (episode_id BINARY(2), mood_id INT, PRIMARY KEY (episode_id, mood_id), FOREIGN KEY (episode_id) REFERENCES episode (id), FOREIGN KEY (mood_id) REFERENCES mood (id));

INSERT INTO programme VALUES (1, 'News', 'PG', 'daily');
INSERT INTO season VALUES (1, 1, 0), (1, 2, 1);
INSERT INTO category VALUES (1, 'Current affairs');
INSERT INTO episode VALUES (0x0001, 1, 1, 5, 'Five', 60, 1), (0x0002, 1, 1, 6, 'Six', 60, NULL), (0x0003, 1, 2, 1, 'Hidden season', 60, 1), (0x0004, 1, 1, 7, 'Taken down', 60, 1);
INSERT INTO licence VALUES (1, 0x0001, 'GB', '2021-01-01', '2030-01-01'), (2, 0x0001, 'IE', '2022-01-01', '2031-01-01'), (3, 0x0002, 'GB', NULL, '2030-01-01'), (4, 0x0002, 'IE', '2022-01-01', NULL);
INSERT INTO takedown VALUES (1, 0x0004);
INSERT INTO mood VALUES (1, 'calm');
INSERT INTO episode_mood VALUES (0x0001, 1);

-- follows: category episode episode_mood licence mood programme season takedown
-- shows: {"id":"0001","author_id":"1","title":"Five","tags":["Current affairs"],"enabled":true,"duration_ms":60000,"show_id":"1","season":1,"episode":5,"attrs":{"age_rating":"PG","category":"Current affairs","moods":["calm"],"territories":["GB","IE"]},"available_from":"2021-01-01T00:00:00Z","available_until":"2031-01-01T00:00:00Z"}
-- shows: {"id":"0002","author_id":"1","title":"Six","enabled":true,"duration_ms":60000,"show_id":"1","season":1,"episode":6,"attrs":{"age_rating":"PG","territories":["GB","IE"]}}
-- filterable: map[age_rating:keyword category:keyword moods:keyword territories:keyword]
