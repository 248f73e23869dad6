-- A small platform's catalogue. Only a join of its five tables says what a video is, and who may see it.
CREATE TABLE author (
  id     INT PRIMARY KEY,
  name   VARCHAR(100) NOT NULL,
  banned BOOLEAN NOT NULL DEFAULT FALSE
);

CREATE TABLE video (
  id          INT PRIMARY KEY,
  author_id   INT NOT NULL,
  title       VARCHAR(200) NOT NULL,
  status      ENUM('draft', 'published') NOT NULL,
  duration_ms INT NOT NULL,
  age_rating  TINYINT NOT NULL,
  show_id     VARCHAR(40),
  episode     INT,
  FOREIGN KEY (author_id) REFERENCES author (id)
);

CREATE TABLE tag (
  id   INT PRIMARY KEY,
  name VARCHAR(40) NOT NULL
);

CREATE TABLE video_tag (
  video_id INT NOT NULL,
  tag_id   INT NOT NULL,
  PRIMARY KEY (video_id, tag_id),
  FOREIGN KEY (video_id) REFERENCES video (id),
  FOREIGN KEY (tag_id) REFERENCES tag (id)
);

CREATE TABLE video_region (
  video_id INT NOT NULL,
  region   CHAR(2) NOT NULL,
  PRIMARY KEY (video_id, region),
  FOREIGN KEY (video_id) REFERENCES video (id)
);

INSERT INTO author (id, name) VALUES (1, 'Kitchen channel'), (2, 'Drama studio'), (3, 'Trail channel'), (4, 'Prize channel');

INSERT INTO video VALUES
  (1, 1, 'Miso soup in ten minutes',   'published',  600000,  0, NULL, NULL),
  (2, 1, 'Knife skills',               'published',  480000,  0, NULL, NULL),
  (3, 1, 'Cooking with whisky',        'published',  720000, 18, NULL, NULL),
  (4, 2, 'Harbour Lights: Arrival',    'published', 1500000, 12, 'harbour', 1),
  (5, 2, 'Harbour Lights: The Storm',  'published', 1500000, 12, 'harbour', 2),
  (6, 3, 'A night on the ridge',       'published',  900000,  0, NULL, NULL),
  (7, 3, 'Camp cooking',               'published',  540000,  0, NULL, NULL),
  (8, 4, 'Win a free phone',           'published',   30000,  0, NULL, NULL),
  (9, 1, 'Bread, the first attempt',   'draft',      660000,  0, NULL, NULL);

INSERT INTO tag VALUES (1, 'cooking'), (2, 'drama'), (3, 'outdoors');
INSERT INTO video_tag VALUES (1, 1), (2, 1), (3, 1), (4, 2), (5, 2), (6, 3), (7, 1), (7, 3), (9, 1);

-- Every video is licensed in both regions, but for the one about the ridge.
INSERT INTO video_region SELECT id, 'US' FROM video;
INSERT INTO video_region SELECT id, 'JP' FROM video WHERE id <> 6;
