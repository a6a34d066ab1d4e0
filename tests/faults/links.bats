#!/usr/bin/env bats
# Sites and runs behind links that are slow, cut or answered by a proxy, and a server that is paused
# or full.
# shellcheck disable=SC2016 # The hooks and scripts expand their own variables.
load ../common/helpers
load ../common/sites

# link SERVER OPTION...: start a relay to the server, which LINK then names. It logs to ./moved.
link() {
	local front=./link.sock
	[[ $1 == */* ]] || front=127.0.0.1:0
	spawn relay $front "$@" >moved
	LINK_PID=$!
	eventually test -s moved
	LINK=$(head -n 1 moved)
}

# large_model SIZE: first.safetensors has so many floats, and a trainer that makes others.
large_model() {
	make-model first.safetensors "w:F32:$1"
	cat >add <<-END
		#!/bin/sh
		make-model --seed 5 "\$FL_OUTPUT" w:F32:$1
		echo samples=1
	END
}

train_large() { fl-run --no-sync --sites a --rounds 1 --model first.safetensors --out out "$@"; }
is_uploading() { [[ $(find spool/mail/parts -type f -size +200k) ]]; }
has_arrived() { compgen -G "$1" >/dev/null; }

@test "a site outlasts a proxy's 503 and a TLS alert, while it runs and when it starts" {
	serve_tls a
	link "$TLS"
	site a --server "$LINK"
	for answer in 'HTTP/1.1 503 Service Unavailable\r\n\r\n' '\25\3\3\0\2\2\120'; do
		eventually server_shows "id=a online=yes connected=yes"
		# shellcheck disable=SC2059 # The answers are written as formats.
		printf "$answer" >answer
		pkill -P "$LINK_PID"
		eventually test ! -e answer
	done
	train --sites a --rounds 1
	matches "$(<a.err)" "*does not speak TLS; connecting again*internal error; connecting again*"
	end "${SITE_PID[a]}" TERM
	printf 'HTTP/1.1 503 Service Unavailable\r\n\r\n' >answer
	once a --server "$LINK"
	[[ ! -e answer ]]
}

@test "so does a site without TLS" {
	serve
	link "$FL_SERVER"
	once a --server "$LINK"
	printf 'HTTP/1.1 503 Service Unavailable\r\n\r\n' >answer
	once a --server "$LINK"
	[[ ! -e answer ]]
}

@test "a server's kit that is not valid is final only for a site that was never set up" {
	serve_tls a b
	once a --server "$TLS"
	end "$FL_SERVER_PID" TERM
	fl-keys issue ca other --role server --host elsewhere.example.org -o other.kit
	serve --listen "$TLS" --kit other.kit
	refuses 77 "the server's kit is for elsewhere.example.org" once b --server "$TLS"
	refuses 69 "the server's kit is for elsewhere.example.org" once a --server "$TLS" --connect-timeout 0.1
}

@test "the refusal of its own kit is final for a site that was set up" {
	serve_tls a
	once a --server "$TLS"
	fl-keys revoke ca a
	refuses 77 "revoked" once a --server "$TLS"
}

@test "a private upload resumes, from a site and from the run" {
	large_model 750K
	issue a
	serve
	link "$FL_SERVER" cut=1000000
	site a --server "$LINK"
	train_large --private --kit lead.kit --server "$LINK" --results-to a 2>run.err
	make-model --seed 5 wanted.safetensors w:F32:750K
	fl-model diff out/last.safetensors wanted.safetensors
	# Three models of 3 MB went up, so none fitted into one connection.
	(($(wc -l <moved) > 9))
}

@test "a site that downloads for longer than the limit on silence stays online" {
	large_model 50K
	serve --silence 2
	link "$FL_SERVER" rate=50000
	site a --server "$LINK"
	fl-run --no-sync --server "$FL_SERVER" --workflow evaluate --sites a --model first.safetensors --out scores
	run -1 grep offline serve.log
}

@test "a server that was paused calls nobody offline" {
	echo 'touch begun; until [ -e go ]; do sleep 0.02; done' >a.hook
	serve --silence 2
	sites a
	start_training --sites a --rounds 1
	eventually test -e begun
	kill -STOP "$FL_SERVER_PID"
	sleep 2.5 # The length of the pause is what is tested.
	kill -CONT "$FL_SERVER_PID"
	server_shows "id=a online=yes connected=yes"
	touch go
	wait "$RUN_PID"
	run -1 grep offline serve.log
}

@test "a signal ends a site and a run in the middle of a transfer" {
	large_model 4M
	serve
	link "$FL_SERVER" rate=100000
	site a --server "$LINK"
	spawn fl-run --no-sync --server "$FL_SERVER" --sites a --rounds 1 --model first.safetensors --out out
	eventually has_arrived "a.site/.fl-site/models/.*.in.part"
	kill "${SITE_PID[a]}"
	wait "${SITE_PID[a]}"

	spawn fl-run --no-sync --server "$LINK" --run slow --sites a --rounds 1 --model first.safetensors --out slow 2>said
	eventually is_uploading
	kill $!
	exits 75 wait $!
	matches "$(<said)" "fl-run: *stopped*the same command goes on"
	same "$(<a.err)" ""
}

@test "a deadline does not wait for a transfer" {
	large_model 4M
	serve
	link "$FL_SERVER" rate=100000
	sites a
	refuses 75 "round 1: 0 ok of the 1 needed; missing at the deadline: a" train_large --server "$LINK" --deadline 0.2
}

@test "a live call that keeps breaking backs off" {
	serve
	link "$FL_SERVER" cut=1
	make-model big.npy w:F32:1M
	run -69 fl-allreduce --live --server "$LINK" --rank 0 --size 2 --group g --seq 1 --connect-timeout 2 big.npy -o o.npy
	(($(wc -l <moved) > 2 && $(wc -l <moved) < 12))
}

@test "a full spool stops the run as the server's fault, and no site is blamed" {
	needs_namespaces
	seq 20000 >first.txt
	mkdir disk
	export FL_SERVER=./fl.sock
	spawn unshare --mount sh -c 'mount -t tmpfs -o size=1m small disk && exec fl-serve -q --spool disk'
	local filler=/proc/$!/cwd/disk/filler
	echo "[ -e filled ] || { touch filled; cat /dev/zero >$filler 2>/dev/null; }" >a.hook
	sites a b
	refuses 75 "the server cannot write*No space left on device" train --sites a,b --quorum 1 --rounds 1
	run -1 grep status=failed fl.state
	rm "$filler"
	train --sites a,b --quorum 1 --rounds 1
	same "$(outcomes 1) $(head -n 1 out/last.txt) $(xargs <a.calls)" "a=ok b=ok 6.5 train 1"
}

@test "a letter that the spool loses is sent again" {
	serve
	once a
	start_training --sites a --rounds 1
	eventually has_orders a
	rm "$(item "to=a letter=orders")"
	site a
	wait "$RUN_PID"
	same "$(<out/last.txt)" 1
}
