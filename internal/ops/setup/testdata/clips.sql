-- Declared keys, a public id, and a show that is three steps away.
CREATE TABLE creators (creator_id INT PRIMARY KEY, handle VARCHAR(40), password_hash CHAR(60), suspended_at DATETIME NULL, is_online BOOL NOT NULL DEFAULT 0, country CHAR(2));
CREATE TABLE series (id INT PRIMARY KEY, name VARCHAR(80), status ENUM('ongoing', 'ended', 'pulled') NOT NULL);
CREATE TABLE seasons (id INT PRIMARY KEY, series_id INT NOT NULL, season_number INT NOT NULL, embargo_until DATETIME NULL, FOREIGN KEY (series_id) REFERENCES series (id));
CREATE TABLE clips (
  clip_id INT PRIMARY KEY, public_id VARCHAR(16) NOT NULL UNIQUE, made_by INT NOT NULL, reviewer_id INT NULL, headline VARCHAR(80),
  state ENUM('draft', 'ready', 'live', 'removed') NOT NULL, visibility VARCHAR(16) NULL, go_live_at DATETIME NULL, expires_at DATETIME NULL, deleted_at TIMESTAMP NULL,
  runtime_sec INT, lang CHAR(2), min_age TINYINT NOT NULL DEFAULT 0,
  FOREIGN KEY (made_by) REFERENCES creators (creator_id), FOREIGN KEY (reviewer_id) REFERENCES creators (creator_id));
CREATE TABLE episodes (id INT PRIMARY KEY, clip_id INT NOT NULL UNIQUE, season_id INT NOT NULL, number INT NOT NULL,
  FOREIGN KEY (clip_id) REFERENCES clips (clip_id), FOREIGN KEY (season_id) REFERENCES seasons (id));
CREATE TABLE labels (label_id INT PRIMARY KEY, label_text VARCHAR(40) NOT NULL, deleted_at DATETIME NULL);
CREATE TABLE clip_labels (clip_id INT, label_id INT, PRIMARY KEY (clip_id, label_id),
  FOREIGN KEY (clip_id) REFERENCES clips (clip_id) ON DELETE CASCADE, FOREIGN KEY (label_id) REFERENCES labels (label_id) ON DELETE CASCADE);
CREATE TABLE clip_territories (clip_id INT, country_code CHAR(2), PRIMARY KEY (clip_id, country_code), FOREIGN KEY (clip_id) REFERENCES clips (clip_id));
CREATE TABLE clip_comments (id INT PRIMARY KEY, clip_id INT, user_id INT, status VARCHAR(9), created_at DATETIME, FOREIGN KEY (clip_id) REFERENCES clips (clip_id));
CREATE TABLE clip_views (id INT PRIMARY KEY, clip_id INT, country CHAR(2), FOREIGN KEY (clip_id) REFERENCES clips (clip_id));
CREATE TABLE clip_stats (clip_id INT PRIMARY KEY, status VARCHAR(9), views INT, FOREIGN KEY (clip_id) REFERENCES clips (clip_id));
CREATE TABLE playlists (id INT PRIMARY KEY, owner_id INT, title VARCHAR(80), visibility VARCHAR(9), created_at DATETIME);
CREATE TABLE playlist_clips (id INT PRIMARY KEY, playlist_id INT, clip_id INT, user_id INT, created_at DATETIME);

INSERT INTO creators (creator_id, suspended_at) VALUES (1, NULL), (2, '2020-01-01');
INSERT INTO series VALUES (7, 'Shown', 'ended'), (8, 'Pulled', 'pulled');
INSERT INTO seasons VALUES (70, 7, 2, '2021-06-01'), (80, 8, 1, NULL);
INSERT INTO clips VALUES
  (1, 'plain', 1, 2, 'Ramen', 'live', 'public', '2021-01-01', '2031-01-01', NULL, 61, 'ja', 0),
  (2, 'episode', 1, NULL, 'Pilot', 'live', 'public', '2021-01-01', NULL, NULL, 1200, 'en', 18),
  (3, 'suspended', 2, NULL, '', 'live', 'public', NULL, NULL, NULL, 1, NULL, 0),
  (4, 'ready', 1, NULL, '', 'ready', 'public', NULL, NULL, NULL, 1, NULL, 0),
  (5, 'unlisted', 1, NULL, '', 'live', 'unlisted', NULL, NULL, NULL, 1, NULL, 0),
  (6, 'null', 1, NULL, '', 'live', NULL, NULL, NULL, NULL, 1, NULL, 0),
  (7, 'deleted', 1, NULL, '', 'live', 'public', NULL, NULL, '2022-01-01', 1, NULL, 0),
  (8, 'pulled', 1, NULL, '', 'live', 'public', NULL, NULL, NULL, 1, NULL, 0);
INSERT INTO episodes VALUES (1, 2, 70, 3), (2, 8, 80, 1);
INSERT INTO labels VALUES (1, 'food, hot', NULL), (2, '東京', NULL), (3, 'gone', '2020-01-01');
INSERT INTO clip_labels VALUES (1, 1), (1, 2), (1, 3);
INSERT INTO clip_territories VALUES (1, 'JP'), (1, 'KR'), (2, 'US');

-- follows: clip_labels clip_territories clips creators episodes labels seasons series
-- shows: {"id":"plain","author_id":"1","title":"Ramen","tags":["food, hot","東京"],"enabled":true,"published_at":"2021-01-01T00:00:00Z","duration_ms":61000,"attrs":{"countries":["JP","KR"],"lang":"ja","min_age":0},"available_from":"2021-01-01T00:00:00Z","available_until":"2031-01-01T00:00:00Z"}
-- shows: {"id":"episode","author_id":"1","title":"Pilot","enabled":true,"published_at":"2021-01-01T00:00:00Z","duration_ms":1200000,"show_id":"7","season":2,"episode":3,"attrs":{"countries":["US"],"lang":"en","min_age":18},"available_from":"2021-06-01T00:00:00Z"}
-- filterable: map[countries:keyword lang:keyword min_age:number]
