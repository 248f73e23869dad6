# Reads Snowplow's media events (version 2), as enriched events in JSON:
#
#   freshet run --config configs/snowplow.yaml --events.topics YOUR_TOPIC
#
# Snowplow's enriched stream is tab-separated. Snowbridge's spEnrichedToJson, or an analytics SDK, turns it into
# this JSON, which has an array for each kind of entity. The names follow the schemas media_player 2-0-0 and
# media/session 1-0-0 at https://github.com/snowplow/iglu-central. docs/events.md describes every setting.

events:
  types: [ended]
  fields:
    event_id: event_id
    ts: derived_tstamp
    user_id: user_id | domain_userid
    type: event_name
    # No standard entity has the video's id. Put it in the player's label, or name an entity of your own here.
    video_id: contexts_com_snowplowanalytics_snowplow_media_player_2.0.label
    position_ms: contexts_com_snowplowanalytics_snowplow_media_player_2.0.currentTime
    play_ms: contexts_com_snowplowanalytics_snowplow_media_session_1.0.timePlayed
  position_unit: s
  play_unit: s

  type_values:
    play_event: play
    pause_event: progress
    ping_event: progress
    percent_progress_event: progress
    seek_end_event: progress
    end_event: ended
  ignore_types: ["*"]
  position_types: [progress, ended]
  # timePlayed is the session's running total, so only the end adds it. A session that is
  # abandoned adds none, and one that reaches the end twice adds its first pass twice.
  play_time_types: [ended]

  attrs:
    app: app_id
    played_s: contexts_com_snowplowanalytics_snowplow_media_session_1.0.timePlayed
    bot: contexts_com_iab_snowplow_spiders_and_robots_1.0.spiderOrRobot # from the IAB enrichment
  # play_event also follows each pause. Only the one that starts the session is a play.
  drop_if: 'attrs.bot == true || type == "play" && attrs.played_s >= 1'
