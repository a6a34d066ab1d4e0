#!/usr/bin/env bats
# The limits of fl-serve(1) and flpipe-xgboost(7) that take long to reach.
load ../common/helpers
load ../common/sites
load ../common/mail
load ../common/server

@test "a site has up to 4,096 items in a run" {
	serve_capped
	coordinator
	local many=() one
	one=$(put letter=NAME one)
	for ((i = 0; i <= 4096; i++)); do many+=("${one/NAME/$i}"); done
	same "$(caller a "${many[@]}" | uniq -c | xargs)" \
		"4096 kind=reply status=stored 1 kind=reply status=busy"
}

@test "a run has up to 100,000 shared letters, and a server that holds them starts quickly" {
	mkdir -p spool/mail/{runs,items}
	echo "format=flpipe-mail version=1 $R ended=no" >spool/mail/runs/r
	seq 99999 | awk -v run="$R" '{ file = "spool/mail/items/" $1
		printf "format=flpipe-mail version=2 %s letter=%d shared=yes length=1 serial=%d\nx", run, $1, $1 >file
		close(file) }'
	capped fl-serve -q --no-sync --spool spool -- true
	serve_capped
	coordinator "$(put "letter=orders to=a encloses=*" x)"
	matches "$(caller a "$(put "letter=a shared=yes" x)" "$(put "letter=b shared=yes" x)")" \
		"*status=stored*status=busy"
}

@test "a server knows up to 10,000 sites, and one that is forgotten makes room" {
	mkdir -p spool/mail/sites
	seq 9999 | awk '{ file = "spool/mail/sites/" $1
		print "format=flpipe-mail version=1 online=no site=" $1 >file; close(file) }'
	serve_capped
	same "$(caller a)" ""
	matches "$(exits 75 caller b)" "*the server knows 10000 sites already*"
	fl-serve --forget site=1
	same "$(caller b)" ""
	same "$(fl-status --server "$FL_SERVER" | grep -c kind=site)" 10000
}

@test "unfinished requests take up to 256 MiB, and past that small ones are still served" {
	serve_capped --listen 127.0.0.1:0
	address=$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
	begin_request() {
		exec {link}<>"/dev/tcp/${address/://}"
		echo "kind=allreduce wire=1 rank=0 size=1 layout=16777216 bytes=16777216" >&"$link"
		head -c 16700000 /dev/zero >&"$link"
	}
	all_read() { [[ -z $(ss -Htn "( sport = :${address#*:} or dport = :${address#*:} )" | awk '$2 + $3') ]]; }
	for _ in {1..16}; do begin_request; done
	eventually all_read
	run -1 grep event=refused serve.log
	same "$(echo fine | fl-allgather --rank 0 --size 1 -)" fine
	begin_request
	read -r -t 60 answer <&"$link"
	matches "$answer" "kind=error code=75 *too many unfinished requests*"
}

@test "a connection that asks for nothing is closed after 60 seconds" {
	serve_capped --listen 127.0.0.1:0 --grpc 127.0.0.1:0 --grpc-size 1
	mapfile -t addresses <"$BATS_TEST_TMPDIR/fl.ready"
	start=$SECONDS
	exec 5<>"/dev/tcp/${addresses[1]/://}" 6<>"/dev/tcp/${addresses[2]/://}"
	for link in 5 6; do
		timeout 200 cat <&$link
		((SECONDS - start >= 59))
	done
}

@test "a gRPC request or reply holds under 2 GiB" {
	serve_capped --grpc ./grpc.sock --grpc-size 2 --grpc-memory 1M
	export FL_SERVER=grpc://./grpc.sock FL_SIZE=2
	most=$((2 ** 31 - 65))
	truncate -s $most large
	: >small
	spawn fl-allgather --rank 0 large -o /dev/null
	same "$(fl-allgather --rank 1 small | wc -c)" $most
	wait $!
	echo >small
	spawn fl-allgather --rank 0 large -o /dev/null
	refuses 74 "the result has $((most + 1)) bytes, and the limit is $most" capped fl-allgather --rank 1 small
}
