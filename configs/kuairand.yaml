# Reads the KuaiRand-Pure files as they are published:
#
#   freshet import videos videos.csv --mapping configs/kuairand.yaml --shift-to-now
#   freshet import events log.csv.gz --mapping configs/kuairand.yaml --shift-to-now
#
# KuaiRand is a short-video platform's catalogue and exposure log, by Gao et al., CIKM 2022,
# doi:10.1145/3511808.3557624, under CC BY-SA 4.0. docs/import.md describes every setting.

# The log has one row per exposure, and columns that say what else the user did.
events:
  # user_id and video_id already have Freshet's names.
  fields:
    ts: time_ms
    play_ms: play_time_ms
    # The log has no player position. Play time stands in for it, so that rows enter the watch history.
    position_ms: play_time_ms
  type: exposure
  # A row also counts as each of these types whose column is above 0.
  flags:
    click: is_click
    like: is_like
    comment: is_comment
    play: play_time_ms
  # tab numbers the part of the app that showed the video, from 0 to 14. To count the busiest apart, give the deployment
  # stats: {dimensions: {surface: ["0", "1", "2", "4", "6"]}}. A log without the column loads with no surface.
  attrs: {surface: tab}

# The catalogue, video_features_basic_pure.csv. It has no titles, and every video is enabled.
videos:
  fields:
    id: video_id
    tags: tag # comma-separated numbers
    published_at: upload_dt # a day, read as its midnight in UTC
    duration_ms: video_duration
