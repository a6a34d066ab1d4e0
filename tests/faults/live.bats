# Live collectives when ranks, links and the server fail.
# shellcheck disable=SC2016,SC2030,SC2031 # Inner shells expand; each test has its own variables.
load ../common/live

# Three models that are larger than the sockets' buffers, and their mean.
three_models() {
	models 3 w:F32:1M
	fl-allreduce ./?.safetensors -o mean.safetensors --no-sync
}

# rank R [OPTION]...: start rank R of three, in an allreduce with --seq 1.
rank() {
	start "$1" fl-allreduce --live --group g --seq 1 --rank "$1" --size 3 --no-sync \
		'{rank}.safetensors' -o 'out{rank}.safetensors' "${@:2}"
}

# stall_transfer [OPTION]...: start all three, with rank 2 frozen once it has called.
stall_transfer() {
	rank 2 "$@"
	until_status 'present=2 '
	kill -STOP "${pids[2]}"
	rank 0 "$@"
	rank 1 "$@"
	until_status 'state=moving present=0-2 waiting_for=2 '
}

# say RANK TEXT [OPTION]...: a small allreduce, in the foreground.
say() { fl-allreduce --live --rank "$1" "${@:3}" - <<<"$2"; }

@test "a rank that is killed before the transfer can be run again" {
	serve
	three_models
	rank 0
	rank 1
	until_status 'present=0-1 '
	slay "${pids[1]}"
	until_status 'present=0 waiting_for=1-2 '
	rank 2
	rank 1
	ends 0 0 1 2
	all_are mean.safetensors out?.safetensors
	same "$(find . -name '*.part')" ''
}

@test "a rank that is killed during the transfer can be run again" {
	serve
	three_models
	stall_transfer
	slay "${pids[0]}"
	until_status 'state=waiting present=1-2 '
	kill -CONT "${pids[2]}"
	rank 0
	ends 0 0 1 2
	all_are mean.safetensors out?.safetensors
	eventually grep -q 'event=interrupted group=g seq=1 call=allreduce message="rank 0 left"' serve.log
}

@test "half a result is never shown, and is forgotten when the transfer starts over" {
	serve
	head -c 900000 /dev/urandom >0.bin
	head -c 2000000 /dev/urandom >1.bin
	start 0 fl-allgather --rank 0 --size 2 0.bin
	dial
	echo 'kind=allgather wire=1 rank=1 size=2 length=3000000 mute=yes' >&5
	hears 'kind=begin attempt=1 send=yes length=3900000 lengths=900000,3000000'
	{ echo 'kind=data attempt=1 bytes=2500000' && head -c 2500000 /dev/zero; } >&5
	until_status 'done=3145728 '
	[[ ! -s 0.out ]]
	exec 5>&-
	fl-allgather --rank 1 --size 2 1.bin -o /dev/null
	ends 0 0
	cat 0.bin 1.bin | cmp - 0.out
}

@test "a rank that is killed after its transfer gets the result when run again" {
	serve
	echo 1 2 >0.txt
	start 0 fl-allreduce --live --group g --seq 1 --rank 0 --size 2 0.txt -o out.txt
	until_status 'present=0 '
	kill -STOP "${pids[0]}"
	same "$(say 1 '3 6' --group g --seq 1 --size 2)" '2 4'
	slay "${pids[0]}"
	[[ ! -e out.txt ]]
	fl-allreduce --live --group g --seq 1 --rank 0 --size 2 0.txt -o out.txt
	same "$(<out.txt)" '2 4'
}

@test "a frozen rank is named, and the call can be finished when it thaws" {
	serve
	three_models
	rank 2
	until_status 'present=2 '
	kill -STOP "${pids[2]}"
	rank 1
	until_status 'present=1-2 '
	rank 0 --timeout 300ms
	ends 75 0
	says 'group g, seq 1: waited 0.3s for rank*2, stalled in mid-transfer' 0 # Others may be slow.
	[[ ! -e out0.safetensors ]]
	kill -CONT "${pids[2]}"
	rank 0
	ends 0 0 1 2
	all_are mean.safetensors out?.safetensors
}

@test "a rank that never comes is named, and those that gave up are not" {
	serve
	start patient fl-allgather --rank 1 --size 6 /dev/null
	until_status 'present=1 '
	refuses 75 'waited 0.1s for ranks 2-5' fl-allgather --rank 0 --size 6 --timeout 100ms /dev/null
	refuses 75 'waited 0s for ranks 2,4-5' fl-allgather --rank 3 --size 6 --timeout 0 /dev/null
}

@test "a transfer that moves does not time out" {
	serve
	dial
	echo 'kind=broadcast wire=1 rank=0 size=2 root=0 length=25 mute=yes' >&5
	until_status 'present=0 '
	start 1 fl-broadcast --live --rank 1 --size 2 --root 0 --timeout 2s
	hears 'kind=begin *'
	for _ in {1..25}; do
		printf 'kind=data attempt=1 bytes=1\nx' >&5
		sleep 0.1
	done
	ends 0 1
	same "$(<1.out)" "$(printf 'x%.0s' {1..25})"
}

@test "ranks outlast a server that is killed in mid-transfer, and so does their result" {
	serve --spool spool
	three_models
	stall_transfer --connect-timeout 60
	slay "$FL_SERVER_PID"
	kill -CONT "${pids[2]}"
	mkdir -p spool/groups/g
	touch spool/groups/g/.part.killed
	serve --spool spool
	ends 0 0 1 2
	all_are mean.safetensors out?.safetensors
	slay "$FL_SERVER_PID"
	serve --spool spool
	rm out1.safetensors
	rank 1
	ends 0 1
	cmp mean.safetensors out1.safetensors
	same "$(ls -A spool/groups/g)" 1
}

@test "a call without a number is not repeated behind the user's back" {
	serve
	start 0 fl-allgather --rank 0 --size 2 /dev/null
	until_status 'present=0 '
	stop_server
	ends 69 0
	says 'a call without a seq cannot be resumed: the server has stopped' 0
}

@test "ranks may start before the server, and give up if none comes" {
	export FL_SERVER=$BATS_TEST_TMPDIR/fl.sock
	start 0 sh -c 'echo 0 | fl-allgather --rank 0 --size 1 --connect-timeout 60 -'
	refuses 69 'fl.sock: No such file or directory; no server there after 0.2s' \
		fl-allgather --rank 0 --size 1 --connect-timeout 200ms /dev/null
	serve
	ends 0 0
	same "$(<0.out)" 0
}

@test "a full spool disk fails all ranks, commits nothing, and the server goes on" {
	needs_namespaces
	three_models
	cat >job <<-'EOF'
		export FL_GROUP=g FL_SIZE=2
		for r in 0 1; do
			{ fl-allreduce --live --seq 1 --rank $r $r.safetensors -o out$r.safetensors 2>$r.err
			  echo $? >$r.code; } &
		done
		wait
		fl-allreduce --live --seq 1 --fetch || echo "fetch $?"
		until [ -z "$(ls -A disk/groups/g)" ]; do sleep 0.02; done
		echo small | fl-allgather --seq 1 --rank 0 --size 1 -
	EOF
	run -0 --separate-stderr on_small_disk 1M 'fl-serve --spool disk -- sh job'
	same "$output" $'fetch 1\nsmall'
	same "$(cat 0.code 1.code)" $'74\n74'
	says 'the server cannot store the result: disk/groups/g/1: No space left on device' 0 1
	[[ ! -e out0.safetensors ]]
}

@test "a repeated number gives the stored result, but not for another payload" {
	serve
	three_models
	rank 0
	rank 1
	rank 2
	ends 0 0 1 2
	local again=(fl-allreduce --live --group g --seq 1 --rank 1 --size 3)
	"${again[@]}" 1.safetensors | cmp - mean.safetensors
	refuses 65 'seq 1: rank 1 gave another payload' "${again[@]}" 2.safetensors
	refuses 65 'committed already: rank 1 has op max' "${again[@]}" 1.safetensors --op max
	same "$(say 0 5 --group g --seq 2 --size 1 --weight 2)" 5
	refuses 65 'gave another payload' say 0 6 --group g --seq 2 --size 1 --weight 2
	refuses 65 'rank 0 has op sum, but had mean before' say 0 5 --group g --seq 2 --size 1 --op sum
	refuses 66 'absent: No such' "${again[@]}" absent --summary --format csv -o out
	refuses 65 'gave another weight' say 0 5 --group g --seq 2 --size 1 --weight 3
}

@test "--fetch gives a result alone, or says no" {
	serve
	export FL_GROUP=g
	models 2 odd:I8:3 w:F64:40000
	refuses 1 'group g, seq 1: no result yet' fl-allreduce --live --seq 1 --fetch
	together 2 fl-allreduce --live --seq 1 '{rank}.safetensors'
	fl-allreduce --live --seq 1 --fetch -o fetched.npz
	fl_assert_models 0.out fetched.npz
	refuses 65 'the result of fl-allreduce' fl-allgather --seq 1 --fetch
	together 2 fl-allgather --seq 2 '{rank}.safetensors'
	fl-allgather --seq 2 --fetch --into 'parts/{rank}'
	cmp parts/1 1.safetensors
}

@test "only the last results are kept, and older numbers stay refused after a restart" {
	serve --spool spool --retain 2 --no-sync
	export FL_GROUP=g FL_SIZE=1
	for seq in 8 9 10 11; do
		say 0 "$seq" --seq "$seq"
	done
	refuses 65 'seq 9: too old' say 0 9 --seq 9
	stop_server
	serve --spool spool --retain 5
	same "$(echo spool/groups/g/*)" 'spool/groups/g/10 spool/groups/g/11 spool/groups/g/9.gone'
	refuses 65 'seq 3: too old' say 0 3 --seq 3
	same "$(fl-allreduce --live --seq 10 --fetch -o /dev/stdout | fl-model cat -)" 10
}

@test "of two callers with one rank, the newer stays and the older is told" {
	serve
	start old sh -c 'echo old | fl-allgather --rank 0 --size 2 -'
	until_status 'present=0 '
	start new sh -c 'echo new | fl-allgather --rank 0 --size 2 -'
	ends 65 old
	says 'another caller has taken rank 0' old
	same "$(echo one | fl-allgather --rank 1 --size 2 -)" $'new\none'
}

@test "a frozen rank can be replaced in mid-transfer, and a stray caller spoils nothing" {
	serve
	three_models
	stall_transfer
	refuses 65 'rank 2 has operation allgather' \
		fl-allgather --group g --seq 1 --rank 2 --size 3 /dev/null
	fl-allreduce --live --group g --seq 1 --rank 2 --size 3 2.safetensors | cmp - mean.safetensors
	kill -CONT "${pids[2]}"
	ends 0 0 1
	ends 65 2
}

@test "a quorum waits out its grace, and a latecomer gets the result with a warning" {
	serve
	three_models
	rank 0 --quorum 2 --grace 10m
	rank 2 --quorum 2 --grace 10m
	until_status 'state=waiting present=0,2 '
	rank 1 --quorum 2 --grace 10m
	ends 0 0 1 2
	all_are mean.safetensors out?.safetensors

	rank 0 --quorum 2 --grace 100ms --seq 2
	rank 2 --quorum 2 --grace 100ms --seq 2
	ends 0 0 2
	rank 1 --quorum 2 --grace 100ms --seq 2
	ends 0 1
	says 'group g, seq 2: rank 1 came late: the result is that of 2 other ranks' 1
	fl-allreduce 0.safetensors 2.safetensors -o two.safetensors
	all_are two.safetensors out?.safetensors
}

@test "a rank's timeout cuts the grace short" {
	serve
	same "$(say 0 7 --group g --seq 1 --size 2 --quorum 1 --grace 10m --timeout 100ms)" 7
}

@test "a quorum goes on without a rank that dies in mid-transfer" {
	serve
	three_models
	rank 2 --quorum 2
	until_status 'present=2 '
	kill -STOP "${pids[2]}"
	rank 0 --quorum 2
	until_status 'state=moving present=0,2 '
	slay "${pids[2]}"
	rank 1 --quorum 2
	ends 0 0 1
	fl-allreduce 0.safetensors 1.safetensors -o two.safetensors
	all_are two.safetensors out0.safetensors out1.safetensors
}

@test "a quorum leaves a frozen rank behind, which gets the result when it thaws" {
	serve
	three_models
	rank 2 --quorum 2
	until_status 'present=2 '
	kill -STOP "${pids[2]}"
	rank 0 --quorum 2
	until_status 'state=moving present=0,2 '
	rank 1 --quorum 2
	ends 0 0 1
	kill -CONT "${pids[2]}"
	ends 0 2
	says 'rank 2 came late' 2
	fl-allreduce 0.safetensors 1.safetensors -o two.safetensors
	all_are two.safetensors out?.safetensors
}

# mismatch GLOB 'FIRST COMMAND' 'SECOND COMMAND': ranks 0 and 1 run these. Both must fail with GLOB.
mismatch() {
	local first second
	read -ra first <<<"$2"
	read -ra second <<<"$3"
	FL_RANK=0 FL_SIZE=2 start 0 "${first[@]}" --live
	until_status 'present=0 '
	FL_RANK=1 FL_SIZE=2 refuses 65 "$1" "${second[@]}" --live
	ends 65 0
	says "$1" 0
}

@test "ranks that disagree all fail, told who differs and how" {
	serve
	make-model a.npz w:F32:2x3
	make-model type.npz w:F16:2x3
	make-model shape.npz w:F32:3x2
	make-model name.npz v:F32:2x3
	mismatch 'rank 1 has operation allgather, but rank 0 has allreduce' \
		'fl-allreduce a.npz' 'fl-allgather a.npz'
	mismatch 'rank 1 has op max, but rank 0 has mean' 'fl-allreduce a.npz' 'fl-allreduce --op max a.npz'
	mismatch 'rank 1 has root 1, but rank 0 has 0' 'fl-broadcast --root 0 a.npz' 'fl-broadcast --root 1 a.npz'
	mismatch 'rank 1: tensor w has type F16, but F32 in rank 0' 'fl-allreduce a.npz' 'fl-allreduce type.npz'
	mismatch 'rank 1: tensor w has shape ?3,2?, but ?2,3? in rank 0' \
		'fl-allreduce a.npz' 'fl-allreduce shape.npz'
	mismatch 'rank 1: tensor w is missing' 'fl-allreduce a.npz' 'fl-allreduce name.npz'
	mismatch 'rank 1 has weight given, but rank 0 has none' \
		'fl-allreduce a.npz' 'fl-allreduce --weight 2 a.npz'
	mismatch 'rank 1 has length 0, but rank 0 has *' 'fl-allgather a.npz' 'fl-allgather --equal /dev/null'
	mismatch 'rank 1 has size 3, but rank 0 has 2' 'fl-allgather a.npz' 'fl-allgather --size 3 a.npz'
}

@test "a rank of a larger size, who comes after the others have finished, is told so" {
	serve
	fl-allgather --group g --seq 1 --rank 0 --size 1 /dev/null
	refuses 65 'rank 1 has size 2, but rank 0 has 1' \
		fl-allgather --group g --seq 1 --rank 1 --size 2 /dev/null
}

@test "a rank that comes after a mismatch fails too, but a corrected job runs" {
	serve
	mismatch 'rank 1 has size 4' 'fl-allgather /dev/null' 'fl-allgather --size 4 /dev/null'
	refuses 65 'rank 1 has size 4' fl-allgather --rank 2 --size 4 --timeout 100ms /dev/null
	dial
	exec 6<>"/dev/tcp/${TCP/://}"
	echo 'kind=allgather wire=1 rank=3 size=4' >&5
	echo 'kind=allgather wire=1 rank=0 size=4' >&6
	start 1 fl-allgather --rank 1 --size 4 /dev/null
	fl-allgather --rank 2 --size 4 /dev/null
	hears 'kind=begin *'
}

@test "a value that the rule refuses fails all, naming the rank and the tensor" {
	serve
	make-model 0.npz a:I8:3=1 w:F32:100000=1
	make-model 1.npz a:I8:3=1 w:F32:100000=1,2,nan
	mismatch 'rank 1: tensor w: element 2 is NaN' 'fl-allreduce 0.npz' 'fl-allreduce 1.npz'
	make-model 0.npz a:I8:3=1,100
	mismatch 'tensor a: element 1 overflows' 'fl-allreduce --op sum 0.npz' 'fl-allreduce --op sum 0.npz'
}

@test "a file that changes while it is sent is not committed" {
	serve
	head -c 100000 /dev/zero >file
	start 0 fl-allgather --rank 0 --size 2 file
	until_status 'present=0 '
	echo more >>file
	start 1 fl-allgather --rank 1 --size 2 /dev/null
	ends 65 0
	says 'file: it changed while it was read' 0
	until_status 'state=waiting present=1 '
}

@test "a transfer outlasts a link that is cut and restored between two hosts" {
	needs_namespaces
	three_models
	cat >hosts <<-'EOF'
		wait_for() { until fl-status --server ./fl.sock --format records | grep -q "$1"; do sleep 0.02; done; }
		unshare --net sleep 120 &
		far=$!
		until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
		ip link add near type veth peer name far netns $far
		ip address add 192.0.2.1/24 dev near
		ip link set near up
		nsenter -n -t $far sh -c 'ip address add 192.0.2.2/24 dev far; ip link set far up'
		fl-serve -q --listen ./fl.sock --listen 192.0.2.1:7070 --insecure &
		server=$!
		export FL_SIZE=3
		nsenter -n -t $far fl-allreduce --server 192.0.2.1:7070 --insecure --rank 2 \
			2.safetensors -o out2.safetensors &
		ranks=$!
		wait_for 'present=2 '
		ip link set near down
		for rank in 0 1; do
			fl-allreduce --live --rank $rank $rank.safetensors -o out$rank.safetensors &
			ranks="$ranks $!"
		done
		wait_for 'state=moving present=0-2 waiting_for=2 '
		ip link set near up
		for pid in $ranks; do wait $pid; done
		kill $server $far
	EOF
	start hosts unshare --net sh -e hosts
	ends 0 hosts
	all_are mean.safetensors out?.safetensors
}
