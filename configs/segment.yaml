# Reads Segment's video events, one message a record or in a batch:
#
#   freshet run --config configs/segment.yaml --events.topics YOUR_TOPIC
#   freshet import events messages.jsonl --mapping configs/segment.yaml
#
# It follows https://www.twilio.com/docs/segment/connections/spec/video. docs/events.md describes every setting.

events:
  each: batch
  fields:
    event_id: messageId
    ts: timestamp | originalTimestamp
    user_id: userId | anonymousId
    type: event
    # Playback events and content events name the video differently. Video Playback Started lists
    # all that the player has queued, and the first is the one that starts.
    video_id: properties.content_asset_id | properties.content_asset_ids.0 | properties.asset_id
    # A live stream's position is negative, which Freshet reads as none.
    position_ms: properties.position
  position_unit: s

  # The specification has no play time, and no impressions, clicks or likes. Add your own events for those.
  type_values:
    Video Playback Started: play
    Video Playback Paused: progress
    Video Playback Resumed: progress
    Video Playback Seek Completed: progress
    Video Playback Interrupted: progress
    Video Playback Exited: progress
    Video Playback Completed: progress
    # Content starts again after each advertisement, so this is no play.
    Video Content Started: progress
    Video Content Playing: progress
    Video Content Completed: progress
  # This covers advertisements, whose asset_id is not a video's, and identify and page calls, which have no event.
  ignore_types: ["*"]
  # A playback can start at 0 before the player seeks to where the user left off.
  position_types: [progress]

  attrs:
    surface: context.page.path | context.screen.name
    player: properties.video_player
