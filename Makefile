# `make demo` and `make test` need only Go.

# TESTFLAGS reach `go test`, as in `make test TESTFLAGS=-race`.
TESTFLAGS ?=

# A cold build is faster without debug information, and without inlining in Elasticsearch's request types,
# which only build URLs. All targets use the same flags, so that they share compiled packages.
export GOFLAGS += -gcflags=all=-dwarf=false '-gcflags=github.com/elastic/go-elasticsearch/v8/esapi=-dwarf=false -l'

# The packages whose tests differ on real servers.
SERVER_PACKAGES = $(shell grep -rlE --include='*_test.go' 'go:build servers|"freshet/internal/testing/testbed"' . | xargs -n1 dirname | sort -u | grep -vE 'chaos|example|eval|simulation|upgrade')

# The tests that run on real servers in `make long`, and not in CI. `make test` runs these ones on the embedded backends:
LONG_TESTS = TestFiftyPostsAtOnce TestAnnouncedBodiesHoldNoMemory TestAKilledImportResumes TestTheDemoDoesWhatItPrints \
	TestKuairandEqualsARecountAlsoAfterAFlush TestKuairandFromAnSDKWithRetriesAndAWorkerKilled TestKuaiRand TestKuaiRandRaisesNoAlarm \
	TestARecountGivesEveryFeatureTheModelsFigures TestARecountLeavesAloneWhatItCannotCount TestARecountWaitsUntilAggregateHasItsFeatures \
	TestARecountLeavesOutAUserWhoWasErasedBeforeAnyFeatureWasOn TestARefusalNamesAStartThatFillsInTheLongerHorizons \
	TestARecountInSeveralPassesCorrectsEachVideoOnce TestASpanIsWidenedWhenItsFirstMinuteIsMergedIntoItsHour \
	TestARecountThatCanReadNothingIsRefused TestALossIsRememberedWhileALongerHorizonLacksIt TestVerifyRaisesNoAlarmOverLiveFeatures \
	TestAFloodOfUnknownIDsStaysNearTheLimit TestBurstsReachTheIndexAsASteadyFlow TestIdleAndSlowWorkersAreNotStalledButAHungOneIs \
	TestRandomFiltersGiveWhatAScanDoes TestTheLocalCacheBeatsAnLRUOnTheWebTrace TestARestoreGoesOnInTheUsersTopic
# These need real servers. They are slow, and what they check seldom changes:
LONG_TESTS += TestDebeziumGivesTheSameIndexAsCapture TestRetentionOnRDS TestMemoryIsBoundedBehindAStalledSink \
	TestThePageSaysWhatHappenedToAReindex TestNothingLooksLiveWhileTheProcessIsSilent TestTheHeaderWarnsOfLateInput \
	TestTheHeaderWarnsWhileRecallsFail TestThePageNamesAWrongKafkaAddress TestThePagesOwnQueriesAreNotRecalls \
	TestBackupRestoreAndImportTakeTheSameMemoryAtTenTimesTheSize TestDeletedVideosAreNotCounted TestAVideosPageSaysWhenItIsUnavailable
LONG_PATTERN = '^($(shell echo $(LONG_TESTS) | tr ' ' '|'))$$'

.PHONY: build demo example dist test test-example test-servers test-upgrade test-race chaos long long-simulation long-in-turn long-embedded long-servers bench lint

build:
	CGO_ENABLED=0 go build -o bin/freshet ./cmd/freshet

demo: build
	bin/freshet demo --config configs/demo.yaml

# docs/tutorial.md goes through it. It has servers of its own, at the ports that example/freshet.yaml names.
example: export FRESHET_SERVERS_PORT_OFFSET = 700
example: export FRESHET_MYSQL_DSN = freshet:freshet@tcp(127.0.0.1:14006)/platform
example: build
	trap 'scripts/servers wipe; rm -rf bin/example-data' EXIT; trap 'exit 0' INT TERM; \
	scripts/servers start kafka redis elasticsearch mysql cassandra && go run ./example setup && \
	bin/freshet run --config example/freshet.yaml

dist:
	scripts/dist

test:
	go test $(TESTFLAGS) ./...

test-servers: export FRESHET_SERVERS_KAFKA_TLS = 1
test-servers:
	scripts/servers start kafka redis elasticsearch opensearch mysql mariadb cassandra
	eval "$$(scripts/servers env)" && go test -tags servers -count=1 -timeout 30m -skip $(LONG_PATTERN) $(TESTFLAGS) $(SERVER_PACKAGES)

# It runs the commands of docs/tutorial.md.
test-example:
	go test -tags example -count=1 -timeout 20m $(TESTFLAGS) ./example

# It builds the released commits from the repository's history.
test-upgrade:
	scripts/servers start kafka redis elasticsearch mysql cassandra
	eval "$$(scripts/servers env)" && go test -tags servers,upgrade -count=1 -parallel 8 $(TESTFLAGS) ./internal/testing/upgrade

# The workers, the Kafka consumer and the recall cache under the race detector.
test-race:
	go test -race $(TESTFLAGS) ./internal/testing/simulation ./internal/testing/workers ./internal/kafka ./internal/serve/cache \
		./pipelines/aggregate ./pipelines/stats ./pipelines/index ./pipelines/history

# It kills and flushes servers, so it has a set of its own. CHAOSFLAGS are -for, -seed, -rate and -catalogue.
chaos: export FRESHET_SERVERS_PORT_OFFSET ?= 500
chaos:
	trap 'scripts/servers wipe' EXIT; trap 'exit 1' INT TERM; \
	scripts/servers start brokers sentinel elasticsearch mysql cassandra && eval "$$(scripts/servers env)" && \
	go test -tags servers,chaos -count=1 -vet=off -timeout 0 -v ./internal/testing/chaos $(CHAOSFLAGS)

# The checks that take too long for CI. The chaos run needs both cores. The simulation has a clock of its own,
# so it can run in the time that the other checks spend waiting.
long:
	$(MAKE) chaos
	$(MAKE) -j2 long-simulation long-in-turn

long-simulation:
	nice go test -count=1 -timeout 0 ./internal/testing/simulation -seeds 10000
	nice scripts/mutants

long-in-turn:
	$(MAKE) long-embedded
	$(MAKE) long-servers

long-embedded:
	go test -timeout 0 ./internal/testing/workers -run 'ModelsFigures|OverLiveFeatures' -recount-seeds 100
	for fuzzer in FuzzUnpack FuzzLZ4 FuzzShapes; do \
		go test ./internal/fastpath -run '^$$' -fuzz "^$$fuzzer$$" -fuzztime 60s -fuzzminimizetime 1s || exit; done
	go test -timeout 0 -v ./internal/testing/e2e -run 'KillsDuring|FiftyPostsAtOnce' -parallel 1 -kills 200 -full-posts
	FRESHET_TEST_KAFKA= scripts/old-readers snapshot catalog embedded-log

long-servers:
	trap 'scripts/servers wipe' EXIT; trap 'exit 1' INT TERM; \
	scripts/servers start kafka redis elasticsearch opensearch mysql mariadb cassandra && eval "$$(scripts/servers env)" && \
	FRESHET_TEST_FILTERS=2000 go test -tags servers -timeout 0 ./sinks/elastic ./internal/embedded/search -run 'TestContract$$|TestFirstFormat' && \
	go test -tags servers -count=1 -timeout 45m -v -run $(LONG_PATTERN) $(SERVER_PACKAGES) && \
	go test -tags servers -timeout 0 -v ./internal/testing/e2e -run RandomWriters -writer-seeds 5 -write-for 10s && \
	go test -tags servers -timeout 0 -v ./internal/testing/e2e -run KuairandShuffled -every-user 1 && \
	FRESHET_FILTER_SEEDS=20 go test -tags servers -timeout 30m ./internal/serve/cache -run RandomFilters && \
	go run ./scripts/bench -tiny && \
	FRESHET_TEST_EVERY_USER=1 go test -tags servers ./internal/history -run TestKuaiRand && \
	go test -tags servers -v ./sinks/shard -run Slices -rows 1500000 && \
	go test -tags servers -v ./internal/testing/workers -run AFloodOfUnknownIDs -strays 1000000 && \
	scripts/old-readers

# Its servers have the optimising compiler and larger heaps. docs/performance.md lists the BENCHFLAGS.
bench: export FRESHET_SERVERS_PORT_OFFSET ?= 600
bench: export FRESHET_SERVERS_JAVA_OPTS ?= -XX:TieredStopAtLevel=4 -Xms2g -Xmx2g
bench:
	trap 'scripts/servers wipe' EXIT; trap 'exit 1' INT TERM; \
	scripts/servers start kafka redis elasticsearch mysql && eval "$$(scripts/servers env)" && \
	go run ./scripts/bench $(BENCHFLAGS)

lint:
	go vet ./...
	go vet -tags servers,chaos,upgrade,example ./...
	go vet -tags purego ./internal/fastpath
	golangci-lint run
	scripts/check-layers
