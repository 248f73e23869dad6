version: "2"
run:
  build-tags: [servers, chaos, upgrade, example]
linters:
  default: standard
  enable: [depguard, importas]
  settings:
    # Outside tests, imports run one way:
    #   cmd -> configs, ops, serve, jobs -> workers -> shared -> sources, sinks -> base
    # Most rules deny all of Freshet and allow the layers below, so a new package is covered by its folder.
    # No entry of a list may be a prefix of another, since depguard tries only the nearest one.
    # scripts/check-layers tests these rules.
    depguard:
      rules:
        base:
          list-mode: lax
          files:
            - "${config-path}/internal/kafka/**"
            - "${config-path}/internal/fastpath/**"
            - "${config-path}/internal/video/**"
            - "${config-path}/internal/health/**"
            - "${config-path}/internal/wire/**"
            - "${config-path}/internal/certs/**"
            - "${config-path}/window/**"
            - "!$test"
          allow:
            - freshet/internal/kafka
            - freshet/internal/video
            - freshet/internal/health
            - freshet/internal/wire
            - freshet/internal/fastpath
            - freshet/internal/certs
            - freshet/window
          deny:
            - pkg: freshet/
              desc: Every layer builds on the base packages, so they import only each other.
        sinks:
          list-mode: lax
          files:
            - "${config-path}/sinks/**"
            - "!$test"
          allow:
            - freshet/internal/kafka
            - freshet/internal/video
            - freshet/internal/health
            - freshet/internal/wire
            - freshet/internal/fastpath
            - freshet/internal/certs
            - freshet/window
            - freshet/sinks/
          deny:
            - pkg: freshet/
              desc: A stored format must not depend on where its data came from, so a sink imports only sinks and the base packages.
        sources:
          list-mode: lax
          files:
            - "${config-path}/sources/**"
            - "!$test"
          allow:
            - freshet/internal/kafka
            - freshet/internal/video
            - freshet/internal/health
            - freshet/internal/wire
            - freshet/internal/fastpath
            - freshet/internal/certs
            - freshet/window
            - freshet/sources/
            - freshet/sinks/
          deny:
            - pkg: freshet/
              desc: Workers, jobs and doctor share the sources, so a source imports nothing from the layers above it.
        shared:
          list-mode: lax
          files:
            - "${config-path}/internal/history/**"
            - "${config-path}/internal/shardstate/**"
            - "${config-path}/internal/repeats/**"
            - "${config-path}/internal/features/**"
            - "!$test"
          allow:
            - freshet/internal/kafka
            - freshet/internal/video
            - freshet/internal/health
            - freshet/internal/wire
            - freshet/internal/fastpath
            - freshet/internal/certs
            - freshet/window
            - freshet/sources/
            - freshet/sinks/
            - freshet/internal/history
            - freshet/internal/shardstate
            - freshet/internal/repeats
            - freshet/internal/features
          deny:
            - pkg: freshet/
              desc: Workers, jobs and the API share this package, so it imports none of them.
        workers:
          list-mode: lax
          files:
            - "${config-path}/pipelines/**"
            - "!${config-path}/pipelines/jobs/**"
            - "!$test"
          allow:
            - freshet/internal/kafka
            - freshet/internal/video
            - freshet/internal/health
            - freshet/internal/wire
            - freshet/internal/fastpath
            - freshet/internal/certs
            - freshet/window
            - freshet/sources/
            - freshet/sinks/
            - freshet/internal/history
            - freshet/internal/shardstate
            - freshet/internal/repeats
            - freshet/internal/features
            - freshet/pipelines/capture/dump
          deny:
            - pkg: freshet/
              desc: Workers meet only through Kafka and Redis, and know nothing of the layers above. Move shared code to a sink, a source or a shared package.
        capture-dump:
          list-mode: lax
          files:
            - "${config-path}/pipelines/**"
            - "!${config-path}/pipelines/jobs/**"
            - "!${config-path}/pipelines/capture/**"
            - "!$test"
          deny:
            - pkg: freshet/pipelines/capture/dump
              desc: This is part of the capture worker, and no worker imports another.
        # This covers configs, and the parts of the API whose settings it imports.
        settings:
          list-mode: lax
          files:
            - "${config-path}/configs/**"
            - "${config-path}/internal/serve/cache/**"
            - "${config-path}/internal/serve/fallback/**"
            - "${config-path}/internal/serve/feed/**"
            - "${config-path}/internal/serve/security/**"
            - "${config-path}/internal/serve/takedown/**"
            - "!$test"
          allow:
            - freshet/internal/serve/cache
            - freshet/internal/serve/fallback
            - freshet/internal/serve/feed
            - freshet/internal/serve/security
            - freshet/internal/serve/takedown
          deny:
            - pkg: freshet/internal/serve
              desc: &loader Loading a configuration imports this package, and must not need the HTTP server, the status or the jobs.
            - pkg: freshet/internal/ops/
              desc: *loader
            - pkg: freshet/pipelines/jobs/
              desc: *loader
        embedded:
          list-mode: lax
          files:
            - "${config-path}/internal/embedded/**"
            - "!$test"
          allow:
            - freshet/internal/kafka
            - freshet/internal/video
            - freshet/internal/health
            - freshet/internal/wire
            - freshet/internal/fastpath
            - freshet/internal/certs
            - freshet/window
            - freshet/sinks/
            - freshet/internal/embedded
          deny:
            - pkg: freshet/
              desc: An embedded backend stands in for a server, so it imports only the sinks that it implements and the base packages.
        embedded-users:
          list-mode: lax
          files:
            - "$all"
            - "!${config-path}/cmd/**"
            - "!${config-path}/internal/ops/**"
            - "!${config-path}/internal/embedded/**"
            - "!${config-path}/internal/testing/**"
            - "!$test"
          deny:
            - pkg: freshet/internal/embedded
              desc: Only cmd and ops may know whether a backend is embedded, so that all other code has one path for both kinds.
        product:
          list-mode: lax
          files:
            - "$all"
            - "!${config-path}/internal/testing/**"
            - "!${config-path}/sinks/*/*test/*"
            - "!$test"
          deny:
            - pkg: testing
              desc: &tests Only tests may import this, so that it stays out of the binary.
            - pkg: freshet/internal/testing
              desc: *tests
            - pkg: freshet/sinks/archive/archivetest
              desc: *tests
            - pkg: freshet/sinks/index/indextest
              desc: *tests
            - pkg: github.com/Shopify/toxiproxy
              desc: *tests
            - pkg: github.com/twmb/avro
              desc: *tests
            - pkg: github.com/twmb/franz-go/pkg/kfake
              desc: *tests
            - pkg: pgregory.net/rapid
              desc: *tests
    # These packages share their names with others, so each has one alias everywhere.
    importas:
      no-unaliased: true
      alias:
        - {pkg: freshet/sinks/history, alias: historystore}
        - {pkg: freshet/pipelines/history, alias: historyworker}
        - {pkg: freshet/pipelines/index, alias: indexworker}
        - {pkg: github.com/go-sql-driver/mysql, alias: mysqldriver}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
