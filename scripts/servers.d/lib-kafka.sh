# shellcheck shell=bash disable=SC2034,SC2154
# What the single Kafka node and the set of brokers share.
version=4.4.0
package=kafka-$version

install_package() { name=kafka jars_from_pom "$version"; }

# kafka_java HEAP sets java to the command that runs one of Kafka's classes.
kafka_java() {
	find_java
	jvm_options "$1"
	java=("$java_home/bin/java" "${jvm[@]}" -XX:+UseParallelGC -cp "$home/lib/*:$dir/classes"
		-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.showDateTime=true
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS")
}

# kafka_properties REPLICAS MIN_IN_SYNC prints the settings that every node has.
kafka_properties() {
	cat <<-CONF
		controller.listener.names=CONTROLLER
		auto.create.topics.enable=false
		default.replication.factor=$1
		min.insync.replicas=$2

		group.initial.rebalance.delay.ms=0
		group.min.session.timeout.ms=1000
		offsets.topic.num.partitions=2
		offsets.topic.replication.factor=$1
		transaction.state.log.num.partitions=2
		transaction.state.log.replication.factor=$1
		transaction.state.log.min.isr=$2
		share.coordinator.state.topic.num.partitions=1
		share.coordinator.state.topic.replication.factor=$1
		share.coordinator.state.topic.min.isr=$2

		# Tests make and delete thousands of partitions.
		log.index.size.max.bytes=262144
		log.segment.delete.delay.ms=1000
		log.initial.task.delay.ms=1000
		log.cleaner.dedupe.buffer.size=33554432

		# After a kill, a broker cannot register until its old session has run out.
		broker.heartbeat.interval.ms=500
		broker.session.timeout.ms=6000
	CONF
}

# format_storage NODE DATA prepares the folder DATA for NODE.properties, once.
format_storage() {
	[[ ! -e $2/meta.properties ]] || return 0
	# A fresh id lets clients tell a wiped cluster from a restarted one.
	[[ -e $dir/cluster-id ]] || echo "f$(tr -d - </proc/sys/kernel/random/uuid | head -c 20)A" >"$dir/cluster-id"
	"${java[@]}" kafka.tools.StorageTool format --config "$dir/$1.properties" --cluster-id "$(<"$dir/cluster-id")" \
		>"$dir/format.log" 2>&1 || fail_with_logs "could not format its storage"
}

# lists_brokers PORT COUNT succeeds if the reply to a Metadata v4 request for no topics lists COUNT brokers.
lists_brokers() {
	local reply
	reply=$(port=$1 exchange '\x00\x00\x00\x0f\x00\x03\x00\x04\x00\x00\x00\x01\xff\xff\x00\x00\x00\x00\x00' 16)
	[[ ${reply:24} == "0000000$2" ]]
}
