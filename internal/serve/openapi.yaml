openapi: 3.1.0
info:
  title: Freshet
  version: "1"
  description: |
    Recall, live statistics and watch history for a video platform.

    A write is acknowledged once it is durable. Replies may gain fields in any release.
    A server with no token configured takes requests without one.
servers:
  - url: /
security:
  - token: []
tags:
  - {name: videos, description: "The catalogue, its events and its statistics."}
  - {name: users, description: "Watch history, feeds and users' features."}
  - {name: operations, description: "Answered by every process, whatever its workers."}

paths:
  /v1/events:
    post:
      operationId: postEvents
      tags: [videos]
      summary: Add events
      description: After a 503 part of the request may have been written. With an Idempotency-Key, sending it again counts it once.
      parameters:
        - name: Idempotency-Key
          in: header
          description: 1 to 255 printable ASCII characters, bare or in double quotes. The same key and body count once within events.repeats.within.
          schema: {type: string, minLength: 1}
      requestBody:
        required: true
        description: JSON Lines with an Event or an array of them on each line, or one such value on many lines. At most 32 MiB, 500,000 lines and 500,000 events, uncompressed.
        content:
          application/x-ndjson: {schema: {type: string}}
          application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Event"}, {type: array, items: {$ref: "#/components/schemas/Event"}}]}}
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        default: {$ref: "#/components/responses/Error"}
  /v1/videos:
    post:
      operationId: postVideos
      tags: [videos]
      summary: Add or replace videos
      requestBody:
        required: true
        description: JSON Lines, one Video a line. At most 32 MiB and 500,000 lines, uncompressed.
        content:
          application/x-ndjson: {schema: {type: string}}
          application/json: {schema: {$ref: "#/components/schemas/NewVideo"}}
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        "409": {$ref: "#/components/responses/FromMySQL"}
        default: {$ref: "#/components/responses/Error"}
  /v1/videos/{video_id}:
    parameters: [{$ref: "#/components/parameters/video_id"}]
    get:
      operationId: getVideo
      tags: [videos]
      summary: Read a video with its statistics, rates and features from Redis
      responses:
        "200":
          description: The video.
          content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Video"}, {$ref: "#/components/schemas/Since"}]}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteVideo
      tags: [videos]
      summary: Remove a video; its statistics stay
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        "409": {$ref: "#/components/responses/FromMySQL"}
        default: {$ref: "#/components/responses/Error"}
  /v1/videos/{video_id}/series:
    get:
      operationId: getSeries
      tags: [videos]
      summary: Read a video's counts by minute for an hour, by hour for 7 days, or by day for 30
      parameters:
        - $ref: "#/components/parameters/video_id"
        - {name: step, in: query, description: day needs 30d or all in stats.horizons., schema: {type: string, enum: [minute, hour, day], default: minute}}
      responses:
        "200":
          description: The buckets that are not empty, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [start]
                      properties: {start: {type: string, format: date-time}}
                      additionalProperties: {type: integer, format: int64, description: Each count by its name.}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}
  /v1/authors/{author_id}:
    get:
      operationId: getAuthor
      tags: [videos]
      summary: Read an author's statistics and features
      parameters: [{name: author_id, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The sums over the author's present videos, which are zeros for an unknown id.
          content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Subject"}, {$ref: "#/components/schemas/Since"}]}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/features:
    post:
      operationId: getFeatures
      tags: [videos]
      summary: Read the features of many videos and authors, and of a user
      description: It only reads.
      requestBody:
        required: true
        description: At most 4 MiB.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                videos: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/ID"}}
                authors: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/ID"}}
                user_id: {$ref: "#/components/schemas/ID"}
                authors_of_videos: {type: boolean, default: false, description: Adds the videos' own authors. That takes a second round trip to Redis.}
                profile: {type: boolean, default: true, description: Gives the user's tags and authors. That takes the same second round trip.}
      responses:
        "200":
          description: Each video and author by its id. An unknown or deleted video is null, and so is the user if none was asked for.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Since"}]
                required: [videos, authors, user]
                properties:
                  videos: {type: object, additionalProperties: {oneOf: [{$ref: "#/components/schemas/Video"}, {type: "null"}]}}
                  authors: {type: object, additionalProperties: {$ref: "#/components/schemas/Subject"}}
                  user: {oneOf: [{$ref: "#/components/schemas/User"}, {type: "null"}]}
        default: {$ref: "#/components/responses/Error"}
  /v1/recall:
    get:
      operationId: recall
      tags: [videos]
      summary: Find enabled, available videos in the index
      parameters:
        # {{filters}}
        - name: filter
          in: query
          description: 'A condition on fields, filterable attrs, counts and rates, such as `attrs.age_rating < 18 && "JP" in attrs.regions`.'
          schema: {type: string, maxLength: 16384}
        - {name: exclude, in: query, description: Videos to leave out., schema: {type: array, items: {type: string}}}
        - {name: cursor, in: query, description: "`start`, or the next_cursor of the page before.", schema: {type: string}}
        - name: sort
          in: query
          description: "`published_at`, `relevance` with `q`, or a count, a rate or viewers with a horizon, such as `click_7d` or `ctr_all`. Descending, ties by id as text."
          schema: {type: string, default: published_at}
        - {name: by, in: query, description: "A value of a dimension, such as `surface:home`. The sort's count or rate is then that value's.", schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 5000, default: 100}}
        - {name: fields, in: query, description: "The fields to return. By default, all but `by` and `by_rates`.", explode: false, schema: {type: array, items: {type: string}}}
        - {name: Cache-Control, in: header, description: "`no-cache` asks the index.", schema: {type: string}}
      responses:
        "200":
          description: The videos.
          headers:
            X-Cache: {description: Where the answer came from., schema: {type: string, enum: [local, redis, stale, miss]}}
            Age: {description: "Seconds, for a stale answer.", schema: {type: integer}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}
        "409": {$ref: "#/components/responses/NeedsReindex"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: recallMany
      tags: [videos]
      summary: Answer several recall queries in one call
      description: It only reads. If one query fails, the request does, and the error names the query.
      parameters:
        - {name: Cache-Control, in: header, description: "`no-cache` asks the index.", schema: {type: string}}
      requestBody:
        required: true
        description: At most 1 MiB. The queries' limits may add up to 50,000.
        content:
          application/json:
            schema:
              type: object
              required: [queries]
              properties:
                queries: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/RecallQuery"}}
      responses:
        "200":
          description: The answers, in the order of the queries.
          headers:
            X-Cache: {description: "Where each answer came from, comma-separated.", schema: {type: string}}
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Found"}}
        "409": {$ref: "#/components/responses/NeedsReindex"}
        default: {$ref: "#/components/responses/Error"}

  /v1/users/{user_id}:
    parameters: [{$ref: "#/components/parameters/user_id"}]
    get:
      operationId: getUser
      tags: [users]
      summary: Read a user's statistics, features, tags and authors
      responses:
        "200":
          description: The user. An unknown id has zeros.
          content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/User"}, {$ref: "#/components/schemas/Since"}]}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: eraseUser
      tags: [users]
      summary: Erase a user's history, statistics, features and hidden videos
      responses:
        "200": {$ref: "#/components/responses/Erased"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{user_id}/feed:
    get:
      operationId: getFeed
      tags: [users]
      summary: Rank videos for a user
      parameters:
        - $ref: "#/components/parameters/user_id"
        - {name: limit, in: query, description: The default is the setting feed.limit., schema: {type: integer, minimum: 1}}
        - {name: exclude, in: query, description: Videos to leave out., schema: {type: array, maxItems: 1000, items: {type: string}}}
        - {name: filter, in: query, description: "What every item must pass, pins and new videos too. As on /v1/recall.", schema: {type: string}}
        - {name: by, in: query, description: "The value of one of stats.dimensions that the feed is for, such as `surface:home`. The channels and the default score use its counts.", schema: {type: string}}
        - {name: context, in: query, description: "A JSON object for the fine ranker, such as `{\"device\":\"tv\"}`.", schema: {type: string, maxLength: 4096}}
        - {name: explain, in: query, description: Adds `explain` to the reply and to each item., schema: {type: boolean, default: false}}
      responses:
        "200":
          description: The videos, best first.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Found"}]
                properties:
                  degraded:
                    type: array
                    description: The stages that failed and were left out.
                    items: {type: object, properties: {stage: {type: string}, error: {type: string}}}
                  explain: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{user_id}/history:
    parameters: [{$ref: "#/components/parameters/user_id"}]
    get:
      operationId: listHistory
      tags: [users]
      summary: List a user's watch positions, newest first
      parameters:
        - {name: show_id, in: query, description: Only this show's episodes., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: cursor, in: query, description: The last page's `next_cursor`., schema: {type: string}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next_cursor]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Watch"}}
                  next_cursor: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: eraseHistory
      tags: [users]
      summary: Erase a user's whole history, and with it their statistics and features
      responses:
        "200": {$ref: "#/components/responses/Erased"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{user_id}/history/{video_id}:
    parameters: [{$ref: "#/components/parameters/user_id"}, {$ref: "#/components/parameters/video_id"}]
    get:
      operationId: getPosition
      tags: [users]
      summary: Read a watch position
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: putPosition
      tags: [users]
      summary: Store a watch position
      description: The later `ts` wins; at a tie a delete, then the greater position. `ts` defaults to now.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              anyOf: [{required: [position_ms]}, {required: [finished]}]
              properties:
                position_ms: {$ref: "#/components/schemas/Millis"}
                finished: {type: boolean, description: "The video is finished, whatever its length and the position."}
                ts: {$ref: "#/components/schemas/Timestamp"}
      responses:
        "200":
          description: What was sent, even if a later position is stored.
          content:
            application/json:
              schema:
                type: object
                required: [video_id, ts]
                properties:
                  video_id: {type: string}
                  position_ms: {$ref: "#/components/schemas/Millis"}
                  ts: {type: integer, format: int64, description: Epoch milliseconds.}
                  finished: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deletePosition
      tags: [users]
      summary: Remove a watch position, whatever its time
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{user_id}/hidden/{video_id}:
    parameters: [{$ref: "#/components/parameters/user_id"}, {$ref: "#/components/parameters/video_id"}]
    put:
      operationId: hideVideo
      tags: [users]
      summary: Leave a video out of a user's feed, as not interesting
      responses:
        "200": {$ref: "#/components/responses/Hidden"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: unhideVideo
      tags: [users]
      summary: Let a hidden video back into a user's feed
      responses:
        "200": {$ref: "#/components/responses/Hidden"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{user_id}/shows/{show_id}/next:
    get:
      operationId: getNextEpisode
      tags: [users]
      summary: Find where a user goes on in a show
      description: The latest watched episode if it is unfinished, else the next one; the first for a newcomer. Specials, and disabled and unavailable episodes, are passed over.
      parameters:
        - $ref: "#/components/parameters/user_id"
        - {name: show_id, in: path, required: true, schema: {type: string}}
        - {name: filter, in: query, description: "What the episode must pass, or else the answer is 404. As on /v1/recall.", schema: {type: string}}
      responses:
        "200":
          description: The episode and the position in it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pick"}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{user_id}/continue:
    get:
      operationId: getContinueWatching
      tags: [users]
      summary: Read the continue-watching row
      parameters:
        - $ref: "#/components/parameters/user_id"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 20}}
        - {name: filter, in: query, description: "What each item's video must pass. As on /v1/recall.", schema: {type: string}}
      responses:
        "200":
          description: One item per show or single video, newest first.
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Pick"}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/status:
    get:
      operationId: getStatus
      tags: [operations]
      summary: Read the whole fleet's lag and health
      responses:
        "200":
          description: What `freshet status --json` prints.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/overview:
    get:
      operationId: getOverview
      tags: [operations]
      summary: Read each stage's rate, lag and state
      responses:
        "200":
          description: A number that is not known now is null.
          content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/shards:
    get:
      operationId: getShards
      tags: [operations]
      summary: Read the state of the shards and of Redis's nodes
      responses:
        "200":
          description: The shards, and what `freshet shards --json` prints.
          content: {application/json: {schema: {$ref: "#/components/schemas/Shards"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reindex:
    get:
      operationId: getReindex
      tags: [operations]
      summary: Read the progress of a rebuild
      responses:
        "200":
          description: The phase and how far it has come.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reindex"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/deadletters:
    get:
      operationId: getDeadLetters
      tags: [operations]
      summary: List the newest 20 dead letters
      responses:
        "200":
          description: The counts cover the topic's last 10,000 records.
          content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetters"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/videos/{video_id}/agreement:
    get:
      operationId: getAgreement
      tags: [operations]
      summary: Check whether Redis and the index agree on a video
      parameters: [{$ref: "#/components/parameters/video_id"}]
      responses:
        "200":
          description: The verdict, for an unknown id too.
          content: {application/json: {schema: {$ref: "#/components/schemas/Agreement"}}}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      tags: [operations]
      summary: Read the metrics
      responses:
        "200":
          description: In Prometheus's text format.
          content: {text/plain: {}}
        default: {$ref: "#/components/responses/Error"}
  /:
    get:
      operationId: getDashboard
      tags: [operations]
      summary: Load the dashboard
      security: []
      responses:
        "200":
          description: The page, which holds no data.
          content: {text/html: {}}
        default: {$ref: "#/components/responses/Error"}
  /assets/{file}:
    get:
      operationId: getAsset
      tags: [operations]
      summary: Load one of the dashboard's files
      security: []
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The file, which holds no data.
          content: {"*/*": {}}
        default: {$ref: "#/components/responses/Error"}
  /debug/pprof/:
    get:
      operationId: listProfiles
      tags: [operations]
      summary: List Go's profiles
      description: Only with the setting pprof, and with auth.token.
      responses:
        "200":
          description: Links to the profiles, which are under this path.
          content: {text/html: {}}
        default: {$ref: "#/components/responses/Error"}
  /debug/pprof/profile:
    get:
      operationId: getCPUProfile
      tags: [operations]
      summary: Record a CPU profile
      description: Only with the setting pprof, and with auth.token.
      parameters: [{name: seconds, in: query, schema: {type: integer}}]
      responses:
        "200":
          description: For `go tool pprof`.
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /debug/pprof/trace:
    get:
      operationId: getTrace
      tags: [operations]
      summary: Record an execution trace
      description: Only with the setting pprof, and with auth.token.
      parameters: [{name: seconds, in: query, schema: {type: integer}}]
      responses:
        "200":
          description: For `go tool trace`.
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: getHealth
      tags: [operations]
      summary: Check that the process lives
      security: []
      responses:
        "200": {$ref: "#/components/responses/Probe"}
  /readyz:
    get:
      operationId: getReadiness
      tags: [operations]
      summary: Check that the workers have no problem and the backends can serve
      description: The reason for a 503 is given only to a caller with a token.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Probe"}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      tags: [operations]
      summary: Read this description
      responses:
        "200": {description: The file., content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The setting auth.token opens every route, and auth.read_token every GET outside /debug/ and POST /v1/recall.
  parameters:
    video_id: {name: video_id, in: path, required: true, description: "At most 256 bytes, percent-encoded. A leading %FF is ignored, which lets a browser send the ids . and ..", schema: {type: string}}
    user_id: {name: user_id, in: path, required: true, description: "At most 256 bytes, percent-encoded. A leading %FF is ignored, which lets a browser send the ids . and ..", schema: {type: string}}
  responses:
    Error:
      description: |
        400: bad input. 401: a missing or wrong token. 403: a write with the read token or from another site, or an
        unknown host name. 413: too large. 415: compressed. 503: try again after Retry-After. 507: the disk is nearly full.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotFound:
      description: There is none.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NeedsReindex:
      description: The index lacks a field that the query needs. The error says whether to wait, or to run `freshet reindex`.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    FromMySQL:
      description: The catalogue has another source, such as MySQL; change the video there.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Deleted:
      description: The video's id.
      content: {application/json: {schema: {type: object, required: [deleted], properties: {deleted: {type: string}}}}}
    Erased:
      description: The user's id.
      content: {application/json: {schema: {type: object, required: [erased], properties: {erased: {type: string}}}}}
    Probe:
      description: All is well.
      content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string}}}}}
    Watch:
      description: The position.
      content: {application/json: {schema: {$ref: "#/components/schemas/Watch"}}}
    Hidden:
      description: Whether the video is hidden now.
      content: {application/json: {schema: {type: object, required: [video_id, hidden], properties: {video_id: {type: string}, hidden: {type: boolean}}}}}
    Receipt:
      description: The accepted videos or events are durable.
      content:
        application/json:
          schema:
            type: object
            required: [accepted, rejected]
            properties:
              accepted: {type: integer}
              rejected:
                type: array
                items:
                  type: object
                  properties:
                    line: {type: integer}
                    element: {type: integer, description: "The position in an array of events, from 1."}
                    video: {type: integer, description: "The position in an event's list of videos, from 1."}
                    error: {type: string}
  schemas:
    Error: {type: object, required: [error], properties: {error: {type: string}}}
    ID: {type: [string, integer], description: '7 is "7". At most 256 bytes. Replies have strings.'}
    Millis: {type: integer, format: int64, minimum: 0, maximum: 2592000000}
    Timestamp: {type: [integer, string], description: "Epoch milliseconds or RFC 3339, from the year 2000 to 10 minutes ahead of the clock."}
    Event:
      type: object
      required: [ts, video_id, type]
      properties:
        ts: {$ref: "#/components/schemas/Timestamp"}
        video_id: {oneOf: [{$ref: "#/components/schemas/ID"}, {type: array, items: {$ref: "#/components/schemas/ID"}}], description: A list gives one event for each video.}
        user_id: {$ref: "#/components/schemas/ID"}
        event_id: {$ref: "#/components/schemas/ID", description: "An event with the same user, id, video and type as a recent one is dropped."}
        attrs: {type: object, additionalProperties: {type: [string, number, boolean, "null"]}, description: Values that events.drop_if can test.}
        type: {type: string, description: "exposure, click, play, like, comment, a type added by events.types, or progress, which counts as nothing."}
        play_ms: {$ref: "#/components/schemas/Millis"}
        position_ms: {$ref: "#/components/schemas/Millis"}
    VideoDetails:
      type: object
      properties:
        # {{details}}
    NewVideo:
      allOf: [{$ref: "#/components/schemas/VideoDetails"}]
      required: [id, author_id]
      properties:
        # {{new ids}}
    Video:
      allOf: [{$ref: "#/components/schemas/VideoDetails"}]
      properties:
        # {{ids}}
        stats: {$ref: "#/components/schemas/Stats"}
        rates: {$ref: "#/components/schemas/Rates"}
        by:
          type: object
          description: With stats.dimensions. By dimension, then by value.
          additionalProperties: {type: object, additionalProperties: {$ref: "#/components/schemas/Stats"}}
        by_rates:
          type: object
          description: In a recall whose fields name it. By dimension, then by value.
          additionalProperties: {type: object, additionalProperties: {$ref: "#/components/schemas/Rates"}}
        features: {$ref: "#/components/schemas/Imported"}
    Rates:
      type: object
      description: By horizon, then ctr, like_rate and completion.
      additionalProperties: {type: object, additionalProperties: {type: number}}
    Imported: {type: object, description: The values from `freshet import features`.}
    Subject:
      type: object
      description: An author, or what a user has in common with one.
      required: [id, stats, features]
      properties:
        id: {type: string}
        stats: {oneOf: [{$ref: "#/components/schemas/Stats"}, {type: "null"}], description: Null if stats.of lacks this kind.}
        not_counted: {type: string, description: "If stats is null, the setting to change."}
        features: {$ref: "#/components/schemas/Imported"}
    User:
      allOf: [{$ref: "#/components/schemas/Subject"}]
      properties:
        tags: {$ref: "#/components/schemas/Weights"}
        authors: {$ref: "#/components/schemas/Weights"}
    Weights:
      type: [array, "null"]
      description: Heaviest first. Null if stats.of lacks user.
      maxItems: 50
      items: {type: object, required: [name, weight], properties: {name: {type: string}, weight: {type: number}}}
    Since:
      type: object
      properties:
        since:
          type: object
          description: For each option that is on, the time from which it is counted, or null if it lacks no event. Absent if none is on.
          additionalProperties: {type: [string, "null"], format: date-time}
    Stats:
      type: object
      description: 30d and all are there if stats.horizons lists them.
      properties:
        # {{horizons}}
    Counts:
      type: object
      properties:
        # {{counters}}
        viewers: {type: integer, format: int64, description: "With stats.viewers, an estimate of a video's distinct users with a play."}
      additionalProperties: {type: integer, format: int64, description: The added event types.}
    RecallQuery:
      type: object
      description: The parameters of GET /v1/recall.
      additionalProperties: false
      properties:
        # {{filter members}}
        filter: {type: string, maxLength: 16384}
        exclude: {type: array, items: {type: string}}
        cursor: {type: string}
        sort: {type: string, default: published_at}
        by: {type: string}
        limit: {type: integer, minimum: 1, maximum: 5000, default: 100}
        fields: {type: array, items: {type: string}}
    Found:
      type: object
      required: [items, stale]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Video"}}
        next_cursor: {type: string, description: "The cursor of the next page, if the query had one and the index filled this page."}
        stale: {type: boolean, description: The answer is an expired one from a cache.}
    Watch:
      type: object
      required: [video_id, position_ms, ts]
      properties:
        video_id: {type: string}
        position_ms: {$ref: "#/components/schemas/Millis"}
        ts: {type: integer, format: int64, description: Epoch milliseconds.}
    Pick:
      type: object
      required: [video_id, position_ms]
      properties:
        video_id: {type: string}
        position_ms: {$ref: "#/components/schemas/Millis"}
        show_id: {type: string}
        ts: {type: integer, format: int64, description: When the user last watched the show or the video.}
    Problem:
      type: object
      required: [worker, reason, since]
      properties:
        worker: {type: string}
        subject: {type: string}
        reason: {type: string}
        since: {type: string, format: date-time}
        stopped: {type: boolean, description: The worker has given up and needs an operator.}
        stalled: {type: boolean, description: The worker has input and makes no progress.}
    Freshness:
      type: object
      description: How long the oldest input has waited at each step.
      properties:
        counted_seconds: {type: number}
        stored_seconds: {type: number}
        searchable_seconds: {type: number}
        exact_seconds: {type: number, description: "Also covers the small moves that index.large_move lets wait."}
        target_seconds: {type: number}
        known: {type: boolean, description: "If false, input may have waited longer."}
    Status:
      type: object
      required: [healthy, problems, events, stats, index, dead_letters]
      properties:
        healthy: {type: boolean, description: True unless the verdict is problem.}
        verdict: {type: string, enum: [ok, warning, problem]}
        warnings: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        freshness: {$ref: "#/components/schemas/Freshness"}
        backends: {type: object, description: Whether each answers., additionalProperties: {type: boolean}}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        events:
          type: object
          description: read = counted + expired + dead_lettered + repeats + ignored, in events. received and lag count records, which may each hold many events.
          properties:
            received: {type: integer, format: int64}
            read: {type: integer, format: int64}
            counted: {type: integer, format: int64}
            expired: {type: integer, format: int64}
            dead_lettered: {type: integer, format: int64}
            repeats: {type: integer, format: int64, description: Further copies of an event that has an id.}
            ignored: {type: integer, format: int64, description: Passed over by ignore_types or drop_if.}
            look_back:
              type: object
              description: The shortest span in which a partition drops repeats. Absent if no event has an id.
              properties:
                covered_seconds: {type: number}
                within_seconds: {type: number, description: That partition's setting repeats.within.}
            gaps: {type: integer, format: int64}
            lag: {type: integer, format: int64}
            last_gaps: {type: array, items: {type: string}}
        stats:
          type: object
          properties:
            shards: {type: integer}
            rebuilding: {type: integer}
            lag: {type: integer, format: int64}
            rows: {type: integer}
            videos: {type: [integer, "null"], description: Rows without the deleted ones.}
            lost: {type: integer, format: int64, description: Counts of the last 7 days that never reached the shards.}
            unknown:
              type: object
              description: Ids that have events and are not in the catalogue.
              properties:
                counted: {type: boolean, description: False if some shard is left out.}
                videos: {type: integer}
                dropped: {type: integer, format: int64, description: Counts dropped by stats.max_unknown.}
                dropped_at: {type: integer, format: int64, description: The epoch minute of the latest drop.}
            applied: {type: integer, format: int64}
        index:
          type: object
          properties:
            due: {type: object, additionalProperties: {type: integer}}
            fills:
              type: array
              items: {type: object, properties: {index: {type: string}, done: {type: integer}, total: {type: integer}}}
            targets:
              type: [array, "null"]
              items: {type: object, properties: {name: {type: string}, id: {type: string}, serving: {type: boolean}, foreign: {type: boolean}}}
        dead_letters: {type: integer, format: int64}
        dead_letters_written: {type: integer, format: int64}
        groups:
          type: object
          additionalProperties: {type: object, properties: {done: {type: integer, format: int64}, lag: {type: integer, format: int64}}}
        processes:
          type: [array, "null"]
          items:
            type: object
            properties:
              id: {type: string}
              host: {type: string}
              pid: {type: integer}
              workers: {type: array, items: {type: string}}
              started: {type: string, format: date-time}
              seen: {type: string, format: date-time}
              problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
              warnings: {type: array, items: {$ref: "#/components/schemas/Problem"}}
              partitions: {type: object, description: How many each worker holds., additionalProperties: {type: integer}}
              figures: {type: object}
    Figure: {type: [number, "null"]}
    Overview:
      type: object
      properties:
        at: {type: string, format: date-time}
        status: {$ref: "#/components/schemas/Status"}
        freshness: {$ref: "#/components/schemas/Freshness"}
        stages:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              state: {type: string, enum: [ok, warning, behind, problem, stalled, stopped, absent, "off", unknown]}
              processes: {type: integer}
              rate: {$ref: "#/components/schemas/Figure"}
              lag: {$ref: "#/components/schemas/Figure"}
              delay_seconds: {$ref: "#/components/schemas/Figure"}
        limiter:
          type: [object, "null"]
          properties:
            arrivals: {type: number}
            written: {type: number}
            rate: {type: number}
            cap: {type: number}
            reasons: {type: array, items: {type: string}}
        outcomes:
          type: object
          description: Events a second that were counted, expired, dead_lettered, repeats or ignored. Empty while that is not known.
          additionalProperties: {type: number}
        recall:
          type: object
          description: Answers a second that were local, redis, stale, miss or failed.
          additionalProperties: {$ref: "#/components/schemas/Figure"}
        points:
          type: array
          items:
            type: object
            description: events, arrivals, written, limit and freshness at one time.
            properties: {ts: {type: integer, format: int64}}
            additionalProperties: {$ref: "#/components/schemas/Figure"}
    Shards:
      type: object
      properties:
        shards:
          type: array
          items:
            type: object
            properties:
              shard: {type: integer}
              phase: {type: string, enum: [whole, resuming, rebuilding]}
              rows: {type: integer}
              videos: {type: [integer, "null"]}
              lag: {type: integer, format: int64}
              due: {type: integer}
        stats_processes: {type: integer}
        redis: {type: object, description: "A report for redis, and for history.redis if that is apart.", additionalProperties: {type: object}}
    Reindex:
      type: object
      properties:
        phase: {type: string, enum: [idle, dumping, creating, filling, checking]}
        last:
          type: object
          description: The latest command. Absent if none has run.
          properties:
            command: {type: string}
            outcome: {type: string, enum: [running, interrupted, failed, ready, finished, aborted, rolled_back, unknown]}
            error: {type: string}
            dumps: {type: boolean, description: Whether the rebuild begins by reading MySQL.}
            at: {type: string, format: date-time, description: When it ended or was last heard from.}
        serving: {type: string}
        building: {type: string}
        previous: {type: string}
        done: {type: integer, format: int64}
        total: {type: integer, format: int64}
        updated: {type: string, format: date-time}
    DeadLetters:
      type: object
      properties:
        items:
          type: array
          items:
            type: object
            properties:
              origin: {type: string}
              time: {type: string, format: date-time}
              worker: {type: string}
              reason: {type: string}
              replayed: {type: boolean}
              size: {type: integer}
        waiting: {type: integer}
        replayed: {type: integer}
        waiting_by_worker: {type: object, additionalProperties: {type: integer}}
        partial: {type: boolean, description: The topic has more records than were counted.}
    Agreement:
      type: object
      properties:
        state: {type: string, enum: [agree, pending, differ]}
        waiting_for: {type: string, enum: [stats, index]}
        log_unread: {type: boolean, description: "Kafka did not answer, so changes may be waiting unseen."}
        in_redis: {type: string, enum: [enabled, disabled, deleted, unknown]}
        in_index: {type: boolean}
        index: {type: string}
        kind: {type: string, enum: [missing, stale, extra, duplicated, unreadable]}
        detail: {type: string}
        document: {type: object, description: The index's document.}
