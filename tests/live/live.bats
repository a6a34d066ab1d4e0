# Live collectives when nothing goes wrong.
# shellcheck disable=SC2016,SC2030,SC2031 # Inner shells expand; each test has its own variables.
load ../common/live

@test "every rule gives the file command's bytes, in any order of arrival" {
	serve
	models 5 odd:I8:3=1,2,3 w:F32:70001 half:F16:7x5 none:F32:0 n:I64: z:BF16:9
	local order=(3 0 4 1 2) weights=(3 0.5 7 0 11) op rank
	for op in mean sum min max median trimmed; do
		for rank in "${order[@]}"; do
			start "$rank" fl-allreduce --live --rank "$rank" --size 5 --op "$op" --no-sync \
				--weight "${weights[rank]}" '{rank}.safetensors' -o 'out{rank}.safetensors'
			[[ $rank == "${order[4]}" || $op != mean ]] || until_status "present=*$rank* "
		done
		ends 0 0 1 2 3 4
		fl-allreduce --op "$op" --weights 3,0.5,7,0,11 ./?.safetensors -o files.safetensors
		all_are files.safetensors out?.safetensors
		order=("${order[@]:2}" "${order[1]}" "${order[0]}")
	done
}

@test "the bitwise rules give the file command's bytes" {
	serve
	models 3 flags:BOOL:5 bits:U16:30001 n:I32:4
	for op in and or xor; do
		together 3 fl-allreduce --live --op "$op" '{rank}.safetensors' -o 'out{rank}.safetensors'
		fl-allreduce --op "$op" ./?.safetensors -o files.safetensors
		all_are files.safetensors out?.safetensors
	done
}

@test "ranks may use any formats, and each keeps its own" {
	serve
	local rank kinds=(safetensors npz pt)
	for rank in 0 1 2; do
		make-model --seed "$rank" "in.${kinds[rank]}" l10:F32:300x30 l2:F64:3 steps:I64:
		start "$rank" fl-allreduce --server "$TCP" --rank "$rank" --size 3 "in.${kinds[rank]}"
	done
	ends 0 0 1 2
	fl-allreduce in.safetensors in.npz in.pt -o files.safetensors
	cmp 0.out files.safetensors
	fl_assert_models 1.out files.safetensors
	fl_assert_models 2.out files.safetensors
	grep -qaF l10.npy 1.out
	grep -qaF data.pkl 2.out
}

@test "--only shares some tensors, and the rest stay each rank's own" {
	serve
	make-model 0.npz body:F32:2=1,2 head:F32:1=7
	make-model 1.npz body:F32:2=3,6 head:F32:3=8 extra:I8:1=9
	together 2 fl-allreduce --live --only 'b*' '{rank}.npz' -o 'out{rank}.npz'
	make-model wanted0.npz body:F32:2=2,4 head:F32:1=7
	make-model wanted1.npz body:F32:2=2,4 head:F32:3=8 extra:I8:1=9
	fl_assert_models out0.npz wanted0.npz
	fl_assert_models out1.npz wanted1.npz
	refuses 64 'no tensor matches "x"' fl-allreduce --live --rank 0 --size 1 --only x 0.npz
}

@test "--except keeps tensors home, and a mask that all ranks have stays" {
	serve
	make-model 0.npz body:F32:2=1,-inf head:F32:1=7
	make-model 1.npz body:F32:2=3,-inf head:F32:3=8
	together 2 fl-allreduce --live --except head '{rank}.npz' -o 'out{rank}.npz'
	make-model wanted.npz body:F32:2=2,-inf head:F32:3=8
	fl_assert_models out1.npz wanted.npz
}

@test "--summary gives the total weight, and a checksum that --from accepts" {
	serve
	models 2 w:F32:4
	together 2 fl-allreduce --live --weight 2.5 '{rank}.safetensors' -o 'out{rank}.npz' --summary
	matches "$(<0.out)" 'model=out0.npz weight=5 xxh3=* ranks=2'
	fl-allreduce --from 0.out -o again.npz
}

@test "a broadcast gives every rank the root's file" {
	serve
	head -c 700001 /dev/urandom >2.bin
	together 3 fl-broadcast --live --root 2 '{rank}.bin' -o 'out{rank}'
	all_are 2.bin out0 out1 out2
	together 2 sh -c 'echo "from $FL_RANK" | fl-broadcast --live --root 1'
	same "$(cat 0.out 1.out)" $'from 1\nfrom 1'
}

@test "a broadcast carries a folder, with files for links and without hidden folders" {
	serve
	mkdir -p model/deep/empty model/.git
	echo secret >model/.git/config
	head -c 300000 /dev/urandom >model/deep/wéights
	echo blob >blob
	ln -s ../blob model/link
	install -m 4755 blob model/tool
	for _ in 1 2; do
		together 2 fl-broadcast --live --group g --seq 1 --root 0 model -o 'out{rank}'
	done
	diff -r -x .git model out1
	[[ ! -e out1/.git && ! -L out1/link && -x out1/tool && ! -u out1/tool ]]
	refuses 64 'needs -o DIR' fl-broadcast --live --group g --seq 1 --fetch
}

@test "the names in a broadcast folder keep their bytes" {
	serve
	mkdir in
	for name in $'\xc3\xa9' $'e\xcc\x81' $'\xe9' "$(printf %0255d 0)"; do echo "$name" >"in/$name"; done
	fl-broadcast --live --rank 0 --size 1 --root 0 in -o out
	diff -r in out
}

@test "a broadcast folder cannot write outside its destination" {
	serve
	mkdir -p make/in here
	echo bad >make/escaped
	ln -s .. make/in/link
	ln make/escaped make/hard
	tar -C make/in -cPf up.tar ../escaped
	tar -cPf absolute.tar --transform "s|.*|$PWD/escaped|" make/escaped
	tar -C make/in -cf link.tar link link/escaped
	tar -C make -cf hard.tar escaped hard
	tar -C make --hard-dereference -cf twice.tar escaped escaped
	tar -C make --transform 's|hard|escaped/in|' --hard-dereference -cf under.tar escaped hard
	truncate -s 1M make/holes
	tar -C make -cSf sparse.tar holes
	head -c 514 twice.tar >cut.tar
	for kind in up absolute link hard twice under sparse cut; do
		dial
		printf 'kind=broadcast wire=1 rank=0 size=2 root=0 folder=yes length=%d bytes=%d\n' \
			"$(wc -c <$kind.tar)"{,} | cat - $kind.tar >&5
		refuses 65 'here/out: ' fl-broadcast --live --rank 1 --size 2 --root 0 -o here/out
		same "$(find here)" here
		[[ ! -e escaped ]]
	done
}

@test "an allgather joins unequal files in the order of ranks, or keeps them apart" {
	serve
	head -c 400000 /dev/urandom >0.bin
	: >1.bin
	echo small >2.bin
	head -c 300000 /dev/urandom >3.bin
	cat ./?.bin >all
	together 4 fl-allgather '{rank}.bin'
	all_are all 0.out 1.out 2.out 3.out
	together 4 sh -c 'fl-allgather "{rank}.bin" --into "at$FL_RANK/{rank}.bin"'
	for rank in 0 1 2 3; do
		all_are "$rank.bin" at?/"$rank.bin"
	done
}

@test "a rank's own share of an allgather is not sent back, at first or when it calls again" {
	serve
	dial
	echo 'kind=allgather wire=1 rank=0 size=1 length=2 echo=yes' >&5
	hears 'kind=begin attempt=1 send=yes *'
	printf 'kind=data attempt=1 bytes=2\nhi' >&5
	hears 'kind=echo offset=0 length=2'
	hears 'kind=commit *'
	for rank in 0 1 2; do head -c $((600000 + rank)) /dev/urandom >$rank.bin; done
	for _ in 1 2; do
		together 3 fl-allgather --group g --seq 1 '{rank}.bin'
		for rank in 0 1 2; do cat ./?.bin | cmp - $rank.out; done
	done
	refuses 65 'rank 0 gave another payload' fl-allgather --group g --seq 1 --rank 0 --size 3 \
		<(head -c 600000 /dev/zero)
}

@test "empty payloads work, and /dev/null makes a barrier" {
	serve
	start early fl-allgather --rank 1 --size 2 /dev/null
	until_status 'call=allgather size=2 state=waiting present=1 waiting_for=0 age='
	fl-allgather --rank 0 --size 2 /dev/null -o empty
	ends 0 early
	together 2 fl-broadcast --live --group g --seq 1 --root 0 empty -o 'out{rank}'
	all_are /dev/null empty out0 out1
	models 2 none:F32:0x3
	together 2 fl-allreduce --live '{rank}.safetensors'
	fl_assert_models 0.safetensors 1.out
}

@test "a group of one gets its own payload" {
	serve
	export FL_RANK=0 FL_SIZE=1
	models 1 w:F32:100000
	fl-allreduce --live 0.safetensors | cmp - 0.safetensors
	fl-broadcast --live --root 0 0.safetensors | cmp - 0.safetensors
	fl-allgather 0.safetensors | cmp - 0.safetensors
	same "$(fl-allgather /proc/sys/kernel/ostype)" Linux
}

@test "groups do not disturb one another" {
	serve
	start a0 sh -c 'echo a0 | fl-allgather --group a --rank 0 --size 2 -'
	until_status 'group=a '
	FL_GROUP='../b c' together 2 sh -c 'echo "b$FL_RANK" | fl-allgather --seq 1 -'
	same "$(echo a1 | fl-allgather --group a --rank 1 --size 2 -)" $'a0\na1'
	same "$(<0.out)" $'b0\nb1'
}

@test "ranks come from each launcher's variables, both from one" {
	serve
	place() { exits 75 env "$@" fl-allgather --timeout 0 /dev/null 2>&1 | sed 's/.*: //'; }
	local others='waited 0s for ranks 0-1,3'
	same "$(place RANK=2 WORLD_SIZE=4 PMI_RANK=0 PMI_SIZE=9)" "$others"
	same "$(place RANK=7 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4)" "$others"
	same "$(place PMI_RANK=2 PMI_SIZE=4 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=9)" "$others"
	same "$(place SLURM_{PROCID=2,STEP_NUM_TASKS=4,ARRAY_TASK_ID=1,ARRAY_TASK_COUNT=9})" "$others"
	same "$(place SLURM_{PROCID=0,STEP_NUM_TASKS=1} \
		SLURM_ARRAY_TASK_{ID=20,MIN=10,MAX=25,STEP=5,COUNT=4})" "$others"
	same "$(place JOB_COMPLETION_INDEX=2 FL_SIZE=4)" "$others"
	same "$(place FL_RANK=2 FL_SIZE=4 RANK=0 WORLD_SIZE=9)" "$others"
	refuses 64 uneven env SLURM_ARRAY_TASK_{ID=5,MIN=1,MAX=7,COUNT=3} fl-allgather /dev/null
	refuses 64 'size is given as 2, but RANK' env RANK=1 WORLD_SIZE=4 fl-allgather --size 2 /dev/null
	refuses 64 'no size' env JOB_COMPLETION_INDEX=2 fl-allgather /dev/null
	refuses 64 'no rank' fl-allgather /dev/null
}

@test "the environment alone never makes a file command live" {
	echo 1 3 >a.txt
	same "$(FL_SERVER=./none FL_RANK=0 FL_SIZE=2 fl-allreduce a.txt a.txt --op sum)" '2 6'
	refuses 64 'needs --server or --live' fl-allreduce --rank 0 a.txt
	refuses 64 'needs --server or --live' fl-broadcast --root 0 a.txt
}

@test "a mistake is refused before any server is called" {
	echo 1 3 >a.txt
	export FL_RANK=0 FL_SIZE=2
	refuses 64 'krum compares whole models' fl-allreduce --live --op krum a.txt
	refuses 64 '--clip works on files' fl-allreduce --live --clip 1 a.txt
	refuses 64 'a rank gives one model' fl-allreduce --live a.txt a.txt
	refuses 64 'a seq needs a named group' fl-allreduce --live --seq 1 a.txt
	refuses 64 '--quorum needs --group and --seq' fl-allreduce --live --quorum 1 a.txt
	refuses 64 'quorum is larger' fl-allreduce --live --group g --seq 1 --quorum 3 a.txt
	refuses 64 'rank 2 is not below the size, 2' fl-allgather --rank 2 a.txt
	refuses 64 'root 5 is not below' fl-broadcast --live --root 5 a.txt
	refuses 64 'has no {rank}' fl-allgather a.txt --into parts
	refuses 64 '"fl.sock" is not an address' fl-allgather --server fl.sock a.txt
	refuses 65 'tensor -: ' fl-allreduce --live --op xor a.txt
	refuses 66 'b.txt: No such file' fl-allgather b.txt
	refuses 74 'no/out: No such file' fl-allgather a.txt -o no/out
	refuses 64 ".: a file's name is needed" fl-allgather a.txt -o .
	refuses 64 "new/: a file's name is needed" fl-broadcast --live --root 0 a.txt -o new/
	refuses 64 'names folders' fl-allgather a.txt --into 'parts/{rank}/'
}

@test "memory does not grow with the model" {
	serve
	make-model big.safetensors w:F32:24M=1,2,3
	start other fl-allreduce --live --rank 1 --size 2 --group g --seq 1 big.safetensors -o /dev/null
	within_memory 24 fl-allreduce --live --rank 0 --size 2 --group g --seq 1 --no-sync \
		big.safetensors -o out.safetensors
	ends 0 other
	cmp big.safetensors out.safetensors
	server_within 24
}

@test "a group of 1,000 ranks completes" {
	serve
	same "$(live-probe crowd 1000)" '1000 right'
	server_within 64
}

@test "the example of shell jobs ends with one answer, and may be run again" {
	for _ in 1 2; do
		run -0 fl-serve -q --spool spool --no-sync -- "$ROOT/examples/ranks/shell-jobs"
		same "$output" "$(printf 'rank %d has 11.625 27.125\n' 0 1 2 3)"
	done
}

@test "the C example shares a group with a command" {
	serve
	FL_RANK=0 FL_SIZE=2 start c "$FL_BUILD/examples/ranks/rank" 1 10
	same "$(echo 2 30 | fl-allreduce --live --rank 1 --size 2 -)" '1.5 20'
	ends 0 c
	same "$(<c.out)" '1.5 20'
}

# A released symbol stays in this list for ever. A new one joins it under a new version.
@test "the library exports just these symbols, and its header declares them" {
	printf 'flpipe_%s@@FLPIPE_0.1\n' allgather allgatherv allreduce barrier broadcast close error \
		open rank set_quorum set_seq set_trim set_weight size version was_late | sort >symbols
	nm -D --defined-only "$FL_BUILD/lib/libflpipe.so" | awk '$2 != "A" { print $3 }' | sort |
		diff symbols -
	same "$(grep -o 'flpipe_[a-z_]*(' "$ROOT/lib/flpipe.h" | tr -d '(' | sort)" \
		"$(cut -d @ -f 1 symbols | sort)"
	readelf -d "$FL_BUILD/lib/libflpipe.so" | grep -F 'soname: [libflpipe.so.0]'
	export PKG_CONFIG_PATH=$FL_BUILD/lib/pkgconfig
	# shellcheck disable=SC2046 # They are several words.
	cc -std=c99 -pedantic -Werror -c "$ROOT/examples/ranks/rank.c" $(pkg-config --cflags flpipe)
	[[ -e $(pkg-config --variable=libdir flpipe)/libflpipe.so ]]
}
