-- Prisma with no declared keys: camelCase, text ids, an implicit join table, and names that are keywords.
CREATE TABLE `User` (id VARCHAR(25) PRIMARY KEY, isBanned BOOL NOT NULL DEFAULT 0, bannedUntil DATETIME(3));
CREATE TABLE `Show` (id VARCHAR(25) PRIMARY KEY, ownerId VARCHAR(25), title VARCHAR(40), deletedAt DATETIME(3), createdAt DATETIME(3));
CREATE TABLE `Video` (id VARCHAR(25) PRIMARY KEY, authorId VARCHAR(25) NOT NULL, showId VARCHAR(25), seasonNumber INT, episodeNumber INT, title VARCHAR(80),
  visibility ENUM('PUBLIC', 'UNLISTED', 'PRIVATE') NOT NULL, publishAt DATETIME(3), closesAt DATETIME(3), allowedRegions JSON, ageRating INT, KEY (authorId), KEY (showId));
CREATE TABLE `VideoDetails` (videoId VARCHAR(25) PRIMARY KEY, durationMs INT, audioLanguage VARCHAR(8));
CREATE TABLE `Tag` (id INT PRIMARY KEY, name VARCHAR(40) UNIQUE);
CREATE TABLE `_TagToVideo` (A INT NOT NULL, B VARCHAR(25) NOT NULL, UNIQUE (A, B), KEY (B));
CREATE TABLE `VideoGeoBlock` (id INT PRIMARY KEY, videoId VARCHAR(25) NOT NULL, country CHAR(2), KEY (videoId));
CREATE TABLE `VideoPlatform` (videoId VARCHAR(25), os VARCHAR(9), PRIMARY KEY (videoId, os));
CREATE TABLE `WatchHistory` (id INT PRIMARY KEY, userId VARCHAR(25), videoId VARCHAR(25), createdAt DATETIME(3));

INSERT INTO `User` VALUES ('u1', 0, NULL), ('u2', 1, NULL);
INSERT INTO `Show` (id, deletedAt) VALUES ('s1', NULL), ('s2', '2020-01-01');
INSERT INTO `Video` VALUES ('v1', 'u1', 's1', 1, 2, 'One', 'PUBLIC', '2031-01-01 10:00:00.5', '2032-01-01', '["JP"]', 12), ('v2', 'u2', NULL, NULL, NULL, '', 'PUBLIC', NULL, NULL, NULL, 0),
  ('v3', 'u1', 's2', 1, 1, '', 'PUBLIC', NULL, NULL, NULL, 0), ('v4', 'u1', NULL, NULL, NULL, '', 'PRIVATE', NULL, NULL, NULL, 0);
INSERT INTO `VideoDetails` VALUES ('v1', 90000, 'ja');
INSERT INTO `VideoPlatform` VALUES ('v1', 'ios');
INSERT INTO `Tag` VALUES (1, 'food');
INSERT INTO `_TagToVideo` VALUES (1, 'v1');
INSERT INTO `VideoGeoBlock` VALUES (1, 'v1', 'DE');

-- follows: Show Tag User Video VideoDetails VideoGeoBlock VideoPlatform _TagToVideo
-- shows: {"id":"v1","author_id":"u1","title":"One","tags":["food"],"enabled":true,"published_at":"2031-01-01T10:00:00.5Z","duration_ms":90000,"show_id":"s1","season":1,"episode":2,"attrs":{"age_rating":12,"allowed_regions":["JP"],"audio_language":"ja","blocked_countries":["DE"],"platforms":["ios"]},"available_from":"2031-01-01T10:00:00.5Z","available_until":"2032-01-01T00:00:00Z"}
-- filterable: map[age_rating:number allowed_regions:keyword audio_language:keyword blocked_countries:keyword platforms:keyword]
