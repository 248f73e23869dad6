# The worked example's settings. docs/tutorial.md goes through them.
data_dir: bin/example-data

# These are the servers that `make example` starts. The DSN is in FRESHET_MYSQL_DSN, since it holds a password.
kafka: {brokers: ["127.0.0.1:19792"], shards: 4}
redis: {addrs: ["127.0.0.1:17079"]}
elasticsearch: {addresses: ["http://127.0.0.1:19900"], replicas: 0}
cassandra: {hosts: ["127.0.0.1:19742"]}

mysql:
  query: |
    SELECT v.id, v.author_id, v.title, v.duration_ms, v.show_id, v.episode, v.age_rating,
           v.status = 'published' AND NOT a.banned AS enabled,
           (SELECT JSON_ARRAYAGG(t.name) FROM video_tag vt JOIN tag t ON t.id = vt.tag_id WHERE vt.video_id = v.id) AS tags,
           (SELECT JSON_ARRAYAGG(r.region) FROM video_region r WHERE r.video_id = v.id) AS regions
    FROM video v JOIN author a ON a.id = v.author_id
videos:
  attrs: {age_rating: age_rating, regions: regions}
  filterable: {age_rating: number, regions: keyword}

events:
  topics: [app-events]
  each: batch
  fields:
    event_id: messageId
    ts: timestamp
    user_id: userId
    video_id: properties.video
    type: event
    position_ms: properties.position
    play_ms: properties.watched
  type_values: {Videos Shown: exposure, Video Tapped: click, Video Watched: play, Video Liked: like}
  ignore_types: [App Opened]
  position_unit: s
  play_unit: s
  attrs: {surface: context.page}

stats:
  dimensions: {surface: [home, search]}
  of: [video, author, user]
  viewers: true

# With so little traffic there is no reason to wait for a larger batch.
window: {flush_every: 1s}
index: {freshness: 2s}
