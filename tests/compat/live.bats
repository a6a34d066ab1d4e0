#!/usr/bin/env bats
# Live collectives whose callers and server are of different versions.
load versions
load ../common/live

# group COMMAND...: run it as ranks of the versions in CALLERS, with RANK.kit if there is one.
group() {
	local rank kit
	for rank in 0 1 2; do
		kit=()
		[[ ! -e $rank.kit ]] || kit=(--kit "$rank.kit")
		with "${CALLERS[rank]}" start "$rank" "$@" --rank "$rank" --size 3 --no-sync "${kit[@]}"
	done
	ends 0 0 1 2
}

# collectives OPTION...: each gives what the release makes of the same files. The large tensor
# takes several chunks, and between new ends, shared memory.
collectives() {
	local op
	models 3 w:F32:530001 half:F16:7x5 n:I64:
	for op in mean median; do
		group fl-allreduce "$@" --op "$op" '{rank}.safetensors' -o "$op{rank}.safetensors"
		with old fl-allreduce --op "$op" ./?.safetensors -o files.safetensors
		all_are files.safetensors "$op"{0,1,2}.safetensors
	done
	group fl-allgather "$@" '{rank}.safetensors' -o 'all{rank}'
	cat ./?.safetensors >joined
	all_are joined all{0,1,2}
	group fl-broadcast "$@" --root 1 '{rank}.safetensors' -o 'copy{rank}'
	all_are 1.safetensors copy{0,1,2}
}

# meet SERVER CALLER CALLER CALLER: over the Unix socket, and over TLS with the callers' kits.
meet() {
	local rank
	CALLERS=("${@:2}")
	with "$1" serve
	is_version "$1" "$FL_SERVER_PID"
	collectives --live
	mkdir -p folder/deep
	cp 0.safetensors folder/deep
	group fl-broadcast --live --root 0 folder -o 'folder{rank}'
	diff -r folder folder1
	stop_server

	with "$2" fl-keys init ca
	with "$2" fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	for rank in 0 1 2; do with "$2" fl-keys issue ca "r$rank" --rank "$rank" -o "$rank.kit"; done
	with "$1" serve --kit hub.kit
	rm mean?.* median?.* all? copy?
	collectives --server "$TCP"
}

@test "old callers meet at a new server" { meet new old old old; }
@test "new callers meet at an old server" { meet old new new new; }
@test "mixed callers meet at a new server" { meet new new old new; }
@test "mixed callers meet at an old server" { meet old old new old; }

@test "mixed callers meet over gRPC, at a server of either version" {
	local server address
	CALLERS=(old new old)
	models 3 w:F32:70001
	cat ./?.safetensors >joined
	for server in old new; do
		with "$server" serve --grpc 127.0.0.1:0 --grpc-size 3
		is_version "$server" "$FL_SERVER_PID"
		address=grpc://$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
		group fl-allgather --server "$address" '{rank}.safetensors' -o "$server{rank}"
		all_are joined "$server"{0,1,2}
		stop_server
	done
}

@test "a new server serves the results in the spool of an old one that was killed" {
	CALLERS=(old old old)
	export FL_GROUP=job
	models 3 w:F32:70001
	with old serve --spool spool
	is_version old "$FL_SERVER_PID"
	group fl-allreduce --live --seq 1 '{rank}.safetensors' -o 'out{rank}.safetensors'
	slay "$FL_SERVER_PID"
	with new serve --spool spool
	is_version new "$FL_SERVER_PID"
	with new fl-allreduce --live --seq 1 --fetch -o fetched.safetensors
	with old fl-allreduce --live --seq 1 --rank 1 --size 3 --timeout 30s 1.safetensors -o again.safetensors
	all_are out0.safetensors fetched.safetensors again.safetensors
}

@test "a kit with --group works for old callers, and an old server refuses it rather than widen it" {
	with old fl-keys init ca
	with old fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	fl-keys issue ca a --group job -o a.kit
	echo hello >part
	call() { with old fl-allgather --server "$TCP" --kit a.kit --rank 0 --size 1 --seq 1 part --group "$1"; }
	with new serve --kit hub.kit --spool spool --quota 1M
	same "$(call job)" hello
	refuses 77 "may not join group other" call other
	stop_server
	with old serve --kit hub.kit --spool spool
	is_version old "$FL_SERVER_PID"
	refuses 77 "refused by the server" call job
	eventually grep -q "the kit of a is refused: unhandled critical extension" serve.log
	same "$(fl-allgather --group job --seq 1 --fetch)" hello
}

@test "a program that was built on the release's library runs on today's" {
	local program=${BUILD_OF[old]}/examples/ranks/rank
	run -0 env "LD_LIBRARY_PATH=$FL_BUILD/lib" ldd "$program"
	matches "$output" "*libflpipe.so.0 => $FL_BUILD/lib/libflpipe.so.0 *"
	serve
	export FL_SIZE=2
	FL_RANK=0 start 0 env "LD_LIBRARY_PATH=$FL_BUILD/lib" "$program" 1 10
	FL_RANK=1 start 1 "$program" 5 50
	ends 0 0 1
	same "$(cat 0.out 1.out)" $'3 30\n3 30'
}
