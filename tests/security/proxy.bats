#!/usr/bin/env bats
# Reaching a server through an HTTP proxy, or through a tunnel of the user's.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2153,SC2154 # Hooks, helpers and `run` share variables.
load ../common/helpers
load ../common/sites
load ../common/proxy

LOGIN='BasicAuth ward s3cret'
ASK=(fl-status --kit lead.kit --connect-timeout 0)
ALONE=(fl-allreduce --rank 0 --size 1 --connect-timeout 0 first.txt)

# start_relay LISTEN SERVER: set RELAY to the address of a plain tunnel to SERVER.
start_relay() {
	rm -f relayed
	spawn relay "$@" >relayed
	eventually test -s relayed
	RELAY=$(head -n 1 relayed)
}

@test "a site and a coordinator work through the proxy of FL_PROXY, and keep its password" {
	serve_tls a
	start_proxy "$LOGIN"
	export FL_PROXY=http://ward:s3cret@$PROXY
	once a --server "$TLS"
	same "$(tunnels "$TLS")" 1
	site a --server "$TLS"
	FL_SERVER=$TLS train --sites a --rounds 2 2>run.err
	same "$(<out/last.txt) $(tunnels "$TLS")" "2 3"
	run -1 grep -rlE "s3cret|$(printf ward:s3cret | base64)" --exclude='proxy.*' -D skip .
}

@test "a run with no other route outlasts a restart of the proxy, which alone knows the server's name" {
	needs_namespaces
	issue a
	fl-keys issue ca hub --role server --host hub.test -o hub.kit
	echo 198.51.100.1 hub.test >hosts
	spawn unshare --net sh -c ': >ward.ready && exec sleep infinity'
	local ward=$!
	eventually test -e ward.ready
	spawn unshare --net --mount sh -ec "mount --bind hosts /etc/hosts
		ip link set lo up
		ip address add 198.51.100.1/32 dev lo
		ip link add gate type veth peer name ward netns $ward
		ip address add 192.0.2.1/24 dev gate
		ip link set gate up
		exec fl-serve -q --no-sync --listen 198.51.100.1:443 --kit hub.kit --ready-file ready"
	local hub=$! in_ward=(nsenter -n -t "$ward")
	eventually test -s ready
	"${in_ward[@]}" sh -ec 'ip address add 192.0.2.2/24 dev ward; ip link set ward up'
	refuses 69 "Network is unreachable" "${in_ward[@]}" "${ASK[@]}" --server 198.51.100.1:443

	PROXY=192.0.2.1:3128 PROXY_IN=(nsenter -n -m -t "$hub")
	start_proxy "$LOGIN" 'ConnectPort 443'
	export FL_SERVER=hub.test:443 FL_PROXY=http://ward:s3cret@$PROXY/
	mkfifo go
	echo '[ "$FL_TASK $FL_ROUND" != "train 2" ] || read -r _ <go' >a.hook
	site_command a
	spawn "${in_ward[@]}" "${COMMAND[@]}" 2>a.err
	run_command --model first.txt --out out --sites a --rounds 3
	spawn "${in_ward[@]}" "${RUN[@]}" 2>run.err
	RUN_PID=$!
	eventually grep -qs 'train 2' a.calls
	stop_proxy
	eventually grep -q "hub.test:443: proxy $PROXY: Connection refused; connecting again" a.err
	echo >go
	start_proxy "$LOGIN" 'ConnectPort 443'
	wait "$RUN_PID"
	same "$(<out/last.txt) $(grep -c train a.calls)" "3 3"
	run -1 grep s3cret a.err run.err
}

@test "status, forgetting, collectives, gRPC and the library all go through it" {
	issue a
	fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	serve --listen 127.0.0.1:0 --kit hub.kit --grpc 127.0.0.1:0 --grpc-size 1
	local tls grpc server
	{ read -r _ && read -r tls && read -r grpc; } <"$BATS_TEST_TMPDIR/fl.ready"
	start_proxy
	once a --server "$tls"
	matches "$("${ASK[@]}" --server "$tls" --proxy "$PROXY" --format records)" "*id=a*"
	fl-serve --forget site=a --server "$tls" --kit lead.kit --proxy "$PROXY"
	export FL_KIT=a.kit FL_RANK=0 FL_SIZE=1
	for server in "$tls" "grpc://$grpc"; do
		same "$(fl-allreduce --server "$server" --proxy "$PROXY" --op sum first.txt)" 0
		same "$(fl-broadcast --server "$server" --proxy "$PROXY" --root 0 first.txt -o -)" 0
		same "$(fl-allgather --server "$server" --proxy "$PROXY" first.txt)" 0
		same "$(echo | FL_SERVER=$server FL_PROXY=$PROXY lasting-rank)" "0.5 a  0 a"
	done
	same "$(tunnels "$tls") $(tunnels "$grpc")" "6 4"
}

@test "a refusal names the proxy and the cause" {
	serve_tls
	start_proxy "$LOGIN" "ConnectPort ${TLS#*:}"
	local ask=("${ASK[@]}" --server "$TLS") url=ward:s3cret@$PROXY
	"${ask[@]}" --proxy "HTTP://w%61rd:s3cr%65t@$PROXY/"
	refuses 77 "$TLS: proxy $PROXY: it wants a login* (HTTP 407)" "${ask[@]}" --proxy "$PROXY"
	refuses 77 "" "${ask[@]}" --proxy "http://ward:wr@ng/#?%@$PROXY"
	matches "$stderr" "fl-status: $TLS: proxy $PROXY: it refused the user name or password (HTTP 40[17])"
	refuses 77 "proxy $PROXY: its rules forbid*403*port 443" \
		"${ASK[@]}" --server "$PROXY" --proxy "$url"
	refuses 77 "$TLS: through proxy $PROXY: the server's kit is for 127.0.0.1, not for other" \
		"${ask[@]}" --proxy "$url" --server-name other
	end "$FL_SERVER_PID" TERM
	refuses 69 "proxy $PROXY: it cannot reach the server (HTTP 50?)" "${ask[@]}" --proxy "$url"
	kill -STOP "$PROXY_PID"
	refuses 69 "proxy $PROXY: no answer to CONNECT" "${ask[@]}" --proxy "$url"
	stop_proxy
	refuses 69 "proxy $PROXY: Connection refused" "${ask[@]}" --proxy "$url"
}

@test "a proxy's refusal ends a new site, but not one that has connected before" {
	serve_tls a b
	start_proxy
	site a --server "$TLS" --proxy "ward:s3cret@$PROXY"
	eventually server_shows "id=a online=yes connected=yes"
	matches "$(ps -ww -o args= -p "${SITE_PID[a]}")" "* --proxy \*\*\*\*\*\*\*\*\*\*\*@$PROXY *"
	stop_proxy
	start_proxy 'BasicAuth ward another'
	refuses 77 "refused the user name or password" once b --server "$TLS" --proxy "ward:s3cret@$PROXY"
	eventually grep -q "refused the user name or password.*connecting again" a.err
	stop_proxy
	start_proxy "$LOGIN"
	train --sites a --rounds 1
	same "$(<out/last.txt)" 1
}

@test "plain text goes through a proxy only under --insecure, even to loopback" {
	serve --listen 127.0.0.1:0
	TCP=$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
	start_proxy
	export FL_PROXY=$PROXY
	refuses 77 "proxy of FL_PROXY needs --kit, or --insecure" "${ALONE[@]}" --server "$TCP"
	same "$("${ALONE[@]}" --server "$TCP" --proxy '')" 0
	same "$(FL_PROXY='' "${ALONE[@]}" --server "$TCP")" 0
	same "$("${ALONE[@]}" --server "$FL_SERVER")" 0
	same "$(tunnels "$TCP")" 0
	same "$("${ALONE[@]}" --server "$TCP" --insecure)" 0
	same "$(tunnels "$TCP")" 1
}

@test "what the server sends right behind the proxy's answer is not lost" {
	start_relay 127.0.0.1:0 ./nobody.sock
	printf 'HTTP/1.1 200 OK\r\nVia: x\r\n\r\nkind=status bytes=17\nkind=site id=far\n' >answer
	run -0 fl-status --server "$RELAY" --proxy "$RELAY" --insecure --format records
	same "$output" "kind=site id=far"
}

@test "https_proxy is not used, but a failed dial then names --proxy" {
	serve_tls a
	start_proxy
	https_proxy=http://$PROXY "${ASK[@]}" --server "$TLS"
	same "$(tunnels "$TLS")" 0
	end "$FL_SERVER_PID" TERM
	refuses 69 "$TLS: Connection refused; no server" "${ASK[@]}" --server "$TLS"
	export HTTPS_PROXY=http://ward:s3cret@$PROXY
	refuses 69 "refused (HTTPS_PROXY is not used: name a proxy with --proxy or FL_PROXY)" \
		"${ASK[@]}" --server "$TLS"
	https_proxy=$HTTPS_PROXY refuses 69 "https_proxy is not used: *--proxy" \
		once a --server "$TLS" --connect-timeout 0
	[[ $stderr != *s3cret* ]]
	refuses 69 "fl.sock: No such file or directory; no server" "${ASK[@]}" --server ./fl.sock
}

# keeps_secret GLOB COMMAND...: a usage error that does not show the password.
keeps_secret() {
	refuses 64 "$@"
	[[ $stderr != *s3cret* ]]
}

@test "a wrong command line is refused without showing the password" {
	local ask=(fl-status --insecure --server 127.0.0.1:0) url
	for url in https socks5h; do
		keeps_secret "--proxy: $url:// proxies are not supported" \
			"${ask[@]}" --proxy "$url://ward:s3cret@127.0.0.1:1"
	done
	for url in ward:s3cret http://ward:s3cret@ ward:s3cret@127.0.0.1:99999 ward:s3cret@::1 \
		ward:s3cret@127.0.0.1/proxy.pac 127.0.0.1:1@ward:s3cret; do
		FL_PROXY=$url keeps_secret "FL_PROXY: not a proxy's URL" "${ask[@]}"
	done
	url=http://ward:s3cret@127.0.0.1:1
	keeps_secret "unrecognized option '--proxi'" "${ask[@]}" "--proxi=$url"
	keeps_secret "a proxy goes in --proxy" fl-status --server "$url"
	keeps_secret "go with --forget" fl-serve --proxy "$url"
	keeps_secret "cannot be asked for the host" "${ask[@]}" --proxy "$url" --server $'a\r\nb:1'
}

@test "--server-name is the name to check when the address is a tunnel's" {
	issue
	fl-keys issue ca hub --role server --host hub.test -o hub.kit
	serve --listen 127.0.0.1:0 --kit hub.kit
	local listen name
	for listen in ./tunnel.sock 127.0.0.1:0; do
		start_relay "$listen" "$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")"
		same "$(FL_KIT=lead.kit "${ALONE[@]}" --server "$RELAY" --server-name hub.test)" 0
		refuses 77 "is for hub.test, not for other.test" \
			"${ASK[@]}" --server "$RELAY" --server-name other.test
	done
	refuses 77 "is for hub.test, not for 127.0.0.1" "${ASK[@]}" --server "$RELAY"
	# OpenSSL would take the first two to mean any host, and the third any host of a domain.
	for name in '' %x .test hub.test:443; do
		refuses 64 "--server-name: give a host" "${ASK[@]}" --server "$RELAY" --server-name "$name"
	done
	refuses 64 "--server-name needs --kit" fl-status --server "$RELAY" --server-name hub.test
}
