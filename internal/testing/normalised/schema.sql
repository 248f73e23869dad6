-- A catalogue in six tables, for MySQL and MariaDB. Every foreign key cascades, and no binlog holds the rows that a cascade changes.
CREATE TABLE author (
  id     BIGINT NOT NULL PRIMARY KEY,
  name   VARCHAR(100) NOT NULL,
  banned BOOLEAN NOT NULL DEFAULT FALSE
) CHARACTER SET utf8mb4;

CREATE TABLE `show` (
  id    INT NOT NULL PRIMARY KEY,
  title VARCHAR(100) NOT NULL
) CHARACTER SET utf8mb4;

CREATE TABLE video (
  id           BIGINT NOT NULL PRIMARY KEY,
  public_id    VARCHAR(64) COLLATE utf8mb4_bin NOT NULL UNIQUE,
  author_id    BIGINT NOT NULL,
  show_id      INT,
  season       INT,
  episode      INT,
  title        VARCHAR(200),
  status       ENUM('draft', 'published') NOT NULL DEFAULT 'published',
  age_rating   TINYINT,
  duration_ms  BIGINT,
  published_at DATETIME(3),
  opens_at     DATETIME(3),
  closes_at    DATETIME(3),
  deleted_at   DATETIME(3),
  views        BIGINT NOT NULL DEFAULT 0, -- the query does not read it
  FOREIGN KEY (author_id) REFERENCES author (id) ON DELETE CASCADE ON UPDATE CASCADE,
  FOREIGN KEY (show_id) REFERENCES `show` (id) ON DELETE SET NULL ON UPDATE CASCADE
) CHARACTER SET utf8mb4;

CREATE TABLE tag (
  id   INT NOT NULL PRIMARY KEY,
  name VARCHAR(100) NOT NULL UNIQUE
) CHARACTER SET utf8mb4;

CREATE TABLE video_tag (
  video_id BIGINT NOT NULL,
  tag_id   INT NOT NULL,
  PRIMARY KEY (video_id, tag_id),
  FOREIGN KEY (video_id) REFERENCES video (id) ON DELETE CASCADE ON UPDATE CASCADE,
  FOREIGN KEY (tag_id) REFERENCES tag (id) ON DELETE CASCADE ON UPDATE CASCADE
) CHARACTER SET utf8mb4;

CREATE TABLE video_region (
  video_id BIGINT NOT NULL,
  region   CHAR(2) NOT NULL,
  PRIMARY KEY (video_id, region),
  FOREIGN KEY (video_id) REFERENCES video (id) ON DELETE CASCADE ON UPDATE CASCADE
) CHARACTER SET utf8mb4;
