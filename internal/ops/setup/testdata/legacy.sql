-- Prefixes, Latin-1, Unix times, numeric statuses that only a comment explains, and flags as letters and bits.
CREATE TABLE tbl_member (member_id INT PRIMARY KEY, member_name VARCHAR(40), is_blocked ENUM('Y', 'N') NOT NULL) CHARSET latin1;
CREATE TABLE tbl_review_status (status_id INT PRIMARY KEY, status_name VARCHAR(20)) CHARSET latin1;
CREATE TABLE tbl_licence (licence_id INT PRIMARY KEY, valid_until DATE) CHARSET latin1;
CREATE TABLE tbl_movie (movie_id INT PRIMARY KEY, fk_member_id INT NOT NULL, review_status_id INT, licence_id INT NOT NULL DEFAULT 0, movie_title VARCHAR(80),
  status TINYINT NOT NULL COMMENT '0=draft, 1=online, 2=removed', del_flag BIT(1) NOT NULL DEFAULT 0, publish_time INT NOT NULL, expire_time INT NOT NULL DEFAULT 0,
  countries SET('FR', 'BE'), KEY (fk_member_id), KEY (review_status_id), KEY (licence_id)) CHARSET latin1;
CREATE TABLE tbl_keyword (keyword_id INT PRIMARY KEY, keyword VARCHAR(40)) CHARSET latin1;
CREATE TABLE tbl_movie_keyword_map (movie_id INT, keyword_id INT, PRIMARY KEY (movie_id, keyword_id), KEY (keyword_id)) CHARSET latin1;
CREATE TABLE tbl_play_log (log_id INT PRIMARY KEY, movie_id INT, keyword_id INT) CHARSET latin1;

INSERT INTO tbl_member VALUES (1, 'a', 'N'), (2, 'b', 'Y');
INSERT INTO tbl_review_status VALUES (1, 'Pending'), (2, 'Approved');
INSERT INTO tbl_licence VALUES (1, '2031-01-01');
INSERT INTO tbl_movie VALUES (1, 1, 2, 1, 'Café', 1, 0, 1609459200, 0, 'FR,BE'), (2, 1, 2, 0, 'Soon over', 1, 0, 1609459200, 1893456000, ''), (3, 2, 2, 0, '', 1, 0, 1609459200, 0, ''),
  (4, 1, 1, 0, '', 1, 0, 1609459200, 0, ''), (5, 1, NULL, 0, '', 1, 0, 1609459200, 0, ''), (6, 1, 2, 0, '', 0, 0, 1609459200, 0, ''), (7, 1, 2, 0, '', 1, 1, 1609459200, 0, '');
INSERT INTO tbl_keyword VALUES (1, 'été'), (2, 'noir');
INSERT INTO tbl_movie_keyword_map VALUES (1, 1), (1, 2);

-- follows: tbl_keyword tbl_licence tbl_member tbl_movie tbl_movie_keyword_map tbl_review_status
-- shows: {"id":"1","author_id":"1","title":"Café","tags":["noir","été"],"enabled":true,"published_at":"2021-01-01T00:00:00Z","attrs":{"countries":["FR","BE"]},"available_from":"2021-01-01T00:00:00Z","available_until":"2031-01-01T00:00:00Z"}
-- shows: {"id":"2","author_id":"1","title":"Soon over","enabled":true,"published_at":"2021-01-01T00:00:00Z","available_from":"2021-01-01T00:00:00Z","available_until":"2030-01-01T00:00:00Z"}
-- filterable: map[countries:keyword]
