# shellcheck shell=bash disable=SC2034,SC2154
# Apache Kafka: three brokers, and a controller in a process of its own, which outlives the loss of any of them.
# shellcheck source=scripts/servers.d/lib-kafka.sh
source "$defs/lib-kafka.sh"
port=$((19096 + offset))
ports=("$port" $((port + 1)) $((port + 2)))
controller_port=$((port + 3))

address() { addresses "${ports[@]}"; }

# kafka_node NODE ID PORT HEAP SETTING...
kafka_node() {
	local node=$1 id=$2 at=$3 heap=$4
	shift 4
	if alive "$node"; then return; fi
	kafka_java "$heap"
	{
		kafka_properties 3 2
		printf '%s\n' "node.id=$id" "log.dirs=$dir/data-$node" "controller.quorum.voters=9@127.0.0.1:$controller_port" "$@"
	} >"$dir/$node.properties"
	format_storage "$node" "$dir/data-$node"
	spawn "$node" "$at" "${java[@]}" kafka.Kafka "$dir/$node.properties"
}

launch() {
	local i at
	kafka_node controller 9 "$controller_port" 192m process.roles=controller \
		"listeners=CONTROLLER://127.0.0.1:$controller_port" leader.imbalance.check.interval.seconds=10
	for i in "${!ports[@]}"; do
		at=${ports[i]}
		kafka_node "$at" $((i + 1)) "$at" 384m process.roles=broker "listeners=PLAINTEXT://127.0.0.1:$at" \
			replica.lag.time.max.ms=4000 replica.fetch.backoff.ms=200
	done
}

ready() {
	local at
	for at in "${ports[@]}"; do lists_brokers "$at" 3 || return 1; done
}

# The controller is left out, and so is a broker that has died.
main_pids() {
	local at
	for at in "${ports[@]}"; do pid_of "$at" || true; done
}

exports() { emit BROKERS "$(address)"; }
