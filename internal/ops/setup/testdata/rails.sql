-- Rails: plural names, no declared keys, a polymorphic tagging, a join table with no primary key, and integer enums.
CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(80), status INT NOT NULL DEFAULT 0, city VARCHAR(20), state VARCHAR(2));
CREATE TABLE user_bans (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, banned_by_id BIGINT, expires_at DATETIME(6), lifted_at DATETIME(6), KEY (user_id));
CREATE TABLE channels (id BIGINT PRIMARY KEY, owner_id BIGINT NOT NULL, name VARCHAR(40), discarded_at DATETIME(6), created_at DATETIME(6), KEY (owner_id));
CREATE TABLE videos (id BIGINT PRIMARY KEY, channel_id BIGINT NOT NULL, title VARCHAR(80), published_at DATETIME(6), duration_seconds INT, nsfw TINYINT(1),
  created_at DATETIME(6), KEY (channel_id));
CREATE TABLE tags (id BIGINT PRIMARY KEY, name VARCHAR(40), taggings_count INT);
CREATE TABLE taggings (id BIGINT PRIMARY KEY, tag_id BIGINT, taggable_type VARCHAR(40), taggable_id BIGINT, tagger_type VARCHAR(40), tagger_id BIGINT, context VARCHAR(40),
  KEY (taggable_id), KEY (tag_id));
CREATE TABLE regions (id BIGINT PRIMARY KEY, name VARCHAR(40), code CHAR(2));
CREATE TABLE regions_videos (region_id BIGINT, video_id BIGINT, KEY (video_id), KEY (region_id));
CREATE TABLE likes (id BIGINT PRIMARY KEY, user_id BIGINT, video_id BIGINT, created_at DATETIME(6));

INSERT INTO users (id, status, state) VALUES (1, 0, 'CA'), (2, 0, 'CA'), (3, 0, 'CA'), (4, 2, 'CA'), (5, 0, 'NY');
INSERT INTO user_bans VALUES (1, 2, 1, NULL, NULL), (2, 3, 1, '2031-01-01', NULL), (3, 5, 1, NULL, '2020-01-01');
INSERT INTO channels (id, owner_id, discarded_at) VALUES (11, 5, NULL), (12, 2, NULL), (13, 3, NULL), (14, 4, NULL), (15, 1, '2020-01-01');
INSERT INTO videos (id, channel_id, title, published_at, nsfw) VALUES (1, 11, 'One', '2021-01-01', 1), (2, 12, 'Banned', '2021-01-01', 0),
  (3, 13, 'Banned for a time', '2021-01-01', NULL), (4, 14, 'Odd status', '2021-01-01', 0), (5, 15, 'Discarded', '2021-01-01', 0), (6, 11, 'Draft', NULL, 0);
INSERT INTO tags VALUES (1, 'food', 1), (2, 'of a channel', 1);
INSERT INTO taggings (id, tag_id, taggable_type, taggable_id) VALUES (1, 1, 'Video', 1), (2, 2, 'Channel', 1);
INSERT INTO regions VALUES (1, 'Japan', 'JP');
INSERT INTO regions_videos VALUES (1, 1);

-- follows: channels regions regions_videos taggings tags user_bans users videos
-- shows: {"id":"1","author_id":"11","title":"One","tags":["food"],"enabled":true,"published_at":"2021-01-01T00:00:00Z","attrs":{"nsfw":true,"regions":["JP"]},"available_from":"2021-01-01T00:00:00Z"}
-- shows: {"id":"3","author_id":"13","title":"Banned for a time","enabled":true,"published_at":"2021-01-01T00:00:00Z","attrs":{"nsfw":false},"available_from":"2031-01-01T00:00:00Z"}
-- filterable: map[nsfw:boolean regions:keyword]
