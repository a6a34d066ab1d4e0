#!/usr/bin/env bats
# The limits of fl-serve(1) and flpipe-xgboost(7). Those of a call are in live.bats.
load ../common/helpers
load ../common/sites
load ../common/mail
load ../common/server

@test "a server listens on up to 16 addresses" {
	capped fl-serve -q --listen=./{1..16} -- fl-allgather --server ./16 --rank 0 --size 1 /dev/null
	refuses 64 "--listen: more than 16 addresses" capped fl-serve --listen=./{1..17}
}

@test "--retain, --expire, --silence and --grpc-size have their ranges" {
	fl-serve -q --retain 1000000 --expire 100ms --silence 365d --grpc ./grpc.sock --grpc-size 65536 -- true
	fl-serve -q --retain 1 --silence 100ms -- true
	for option in retain={0,1000001} expire=99ms silence={99ms,366d} grpc-size={0,65537}; do
		refuses 64 "--${option%=*}: " capped fl-serve --grpc ./grpc.sock "--$option" -- true
	done
}

@test "a line has up to 1 MiB" {
	serve_capped
	status_of() { printf 'kind=status wire=1 x=%0*d\nawait status\n' $(($1 - 21)) 0 | mail-probe; }
	same "$(status_of 1048576)" kind=status
	run -65 status_of 1048577
	matches "$output" "*longer than 1 MiB*"
}

@test "a site holds up to --quota in a run, and past it may still send a small letter" {
	serve_capped --quota 10
	coordinator "$(put model=own 0123456789ab)"
	replies() { caller "$@" | sed -n 's/.*status=//p' | xargs; }
	same "$(replies a "$(put model=x 012345)" "$(put model=y 01234)" "$(put model=y 0123)" \
		"$(put model=x abcdef)" "$(put model=z 0)" "kind=put $R model=z length=$((1 << 61))" "await reply" \
		"$(put letter=l "$(printf %065537d 0)")" "$(put letter=l "$(printf %065536d 0)")")" \
		"stored busy stored stored busy busy busy stored"
	same "$(replies b "$(put model=x 0123456789)")" stored
}

@test "a model past the quota fails the site's task, which says why" {
	serve_capped --quota 1
	sites a
	run -75 train --sites a --rounds 1
	matches "$output" "*a failed to train: *--quota*"
}

@test "a letter has up to 16 MiB, and a card 2,048 bytes" {
	serve_capped
	same "$(coordinator "kind=put $R letter=x length=16777216" "await send")" "kind=send offset=0"
	matches "$(exits 65 coordinator "kind=put $R letter=x length=16777217" "await send")" "*length=*16777216"
	same "$(talk "site=a token=0000000000000001 card=$(printf %02048d 0)")" ""
	matches "$(exits 65 talk "site=b token=0000000000000001 card=$(printf %02049d 0)")" \
		"*longer than 2048 bytes"
}

@test "a shared letter has up to 256 KiB" {
	serve_capped
	share() { coordinator "$(put "letter=$1 shared=yes" "$(printf "%0$1d" 0)")"; }
	matches "$(share 262144)" "*kind=reply status=stored"
	matches "$(exits 65 share 262145)" "*in up to 256 KiB"
}
