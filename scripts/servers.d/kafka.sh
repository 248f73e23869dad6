# shellcheck shell=bash disable=SC2034,SC2154
# Apache Kafka: one KRaft node that is both broker and controller.
# shellcheck source=scripts/servers.d/lib-kafka.sh
source "$defs/lib-kafka.sh"
port=$((19092 + offset))
# With FRESHET_SERVERS_KAFKA_TLS=1, the same broker also has these two listeners.
tls=${FRESHET_SERVERS_KAFKA_TLS:-0}
sasl_address=127.0.0.1:$((port + 2)) mtls_address=127.0.0.1:$((port + 3))

has_tls() { grep -qs '^listeners=.*SASL_SSL' "$dir/server.properties"; }

# tls_properties makes a certificate that is its own authority and serves for either end.
tls_properties() {
	need openssl openssl
	local keys=$dir/tls
	if [[ ! -e $keys/both.pem ]]; then
		mkdir -p "$keys"
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=freshet \
			-addext subjectAltName=IP:127.0.0.1 -keyout "$keys/key.pem" -out "$keys/cert.pem" \
			2>"$dir/openssl.log" || fail_with_logs "could not make a certificate"
		cat "$keys/key.pem" "$keys/cert.pem" >"$keys/both.pem"
	fi
	cat <<-CONF
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
		ssl.keystore.type=PEM
		ssl.keystore.location=$keys/both.pem
		ssl.truststore.type=PEM
		ssl.truststore.location=$keys/cert.pem
		listener.name.ssl.ssl.client.auth=required
		sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
		listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_freshet="plain-secret";
		listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
		listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
	CONF
}

launch() {
	if alive server; then
		[[ $tls != 1 ]] || has_tls || die "it is running without TLS; restart it"
		return
	fi
	kafka_java 1g
	local controller=127.0.0.1:$((port + 1)) listeners=PLAINTEXT://127.0.0.1:$port
	[[ $tls != 1 ]] || listeners+=,SASL_SSL://$sasl_address,SSL://$mtls_address
	cat >"$dir/server.properties" <<-CONF
		process.roles=broker,controller
		node.id=1
		listeners=$listeners,CONTROLLER://$controller
		advertised.listeners=$listeners
		controller.quorum.voters=1@$controller
		log.dirs=$dir/data

		authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
		allow.everyone.if.no.acl.found=true
		create.topic.policy.class.name=SegmentFloor

		$(kafka_properties 1 1)
	CONF
	[[ $tls != 1 ]] || tls_properties >>"$dir/server.properties"
	if [[ $defs/SegmentFloor.java -nt $dir/classes/SegmentFloor.class ]]; then
		"$java_home/bin/javac" -proc:none -cp "$home/lib/*" -d "$dir/classes" "$defs/SegmentFloor.java" \
			>"$dir/javac.log" 2>&1 || fail_with_logs "could not compile its topic policy, which takes a whole JDK"
	fi
	format_storage server "$dir/data"
	spawn server "$port" "${java[@]}" kafka.Kafka "$dir/server.properties"
}

ready() { lists_brokers "$port" 1; }

exports() {
	emit KAFKA "$(address)"
	if [[ $tls == 1 ]] || has_tls; then
		emit KAFKA_SASL "$sasl_address"
		emit KAFKA_MTLS "$mtls_address"
		emit KAFKA_CERTS "$dir/tls"
	fi
}
