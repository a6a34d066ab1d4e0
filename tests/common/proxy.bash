# A real HTTP proxy, Debian's tinyproxy, which ends with the test.
# shellcheck disable=SC2034,SC2153 # The tests read and set these variables.

# start_proxy [LINE]...: return once it listens at $PROXY, a HOST:PORT. Its id is PROXY_PID, and it
# logs to proxy.log. Each LINE goes into its configuration, as 'BasicAuth USER PASSWORD' or
# 'ConnectPort 443'. To run it in a namespace, set PROXY, and the array PROXY_IN to a prefix such as
# nsenter.
start_proxy() {
	# tinyproxy cannot choose a free port, so each test has a loopback address of its own.
	PROXY=${PROXY:-127.$((100 + ($$ >> 16))).$(($$ >> 8 & 255)).$(($$ & 255)):28888}
	printf '%s\n' "Listen ${PROXY%:*}" "Port ${PROXY##*:}" 'LogLevel Info' "$@" >proxy.conf
	: >proxy.log
	spawn "${PROXY_IN[@]}" tinyproxy -d -c "$PWD/proxy.conf" >>proxy.log 2>&1
	PROXY_PID=$!
	eventually proxy_is_ready_or_dead
	kill -0 "$PROXY_PID" || { cat proxy.log && false; }
}

proxy_is_ready_or_dead() {
	grep -q 'Accepting connections' proxy.log || ! kill -0 "$PROXY_PID" 2>/dev/null
}

# stop_proxy: kill it, and so its tunnels. The next start_proxy listens at the same address.
stop_proxy() {
	kill -KILL "$PROXY_PID"
	wait "$PROXY_PID" 2>/dev/null || true
}

# tunnels HOST:PORT: how many tunnels to there the proxy was asked for since it started.
tunnels() { awk -v line="CONNECT $1 HTTP/1.1" 'index($0, line) { n++ } END { print n + 0 }' proxy.log; }
