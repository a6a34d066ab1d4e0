#!/usr/bin/env bats
# --server mpi, under the real mpirun.
# shellcheck disable=SC2016 # Each rank's own shell expands $rank.
load ../common/helpers

needs_mpi() {
	[[ -e $FL_BUILD/lib/flpipe/mpi.so ]] || skip "needs MPI: make setup-mpi"
	needs_namespaces
}

mpi() { "$ROOT/tests/mpi/run" mpirun -n "$@"; }

# on_ranks N SCRIPT: run SCRIPT on N ranks, with $rank set. Their statuses and messages go to ./said.
on_ranks() {
	mpi "$1" sh -c 'rank=$OMPI_COMM_WORLD_RANK; ('"$2"') 2>said.$rank; echo $? >status.$rank'
	for ((rank = 0; rank < $1; rank++)); do
		echo "$(<"status.$rank") $(<"said.$rank")"
	done >said
}

# all_fail GLOB SCRIPT: three ranks end with the same status and line.
all_fail() {
	on_ranks 3 "$2"
	matches "$(uniq -c said)" " * 3 $1"
}

# models N TENSOR...
models() {
	for ((rank = 0; rank < $1; rank++)); do
		make-model --seed "$rank" "m$rank.safetensors" "${@:2}"
	done
}

# gives_file_bytes N OPTION...
gives_file_bytes() {
	mpi "$1" fl-allreduce --server mpi --no-sync "${@:2}" 'm{rank}.safetensors' -o 'o{rank}.safetensors'
	fl-allreduce --no-sync "${@:2}" m?.safetensors -o wanted.safetensors
	for ((rank = 0; rank < $1; rank++)); do cmp "o$rank.safetensors" wanted.safetensors; done
}

@test "every coordinate-wise rule gives the file command's bytes" {
	needs_mpi
	# Odd sizes, so that windows and shares end inside tensors and off their elements' edges.
	models 4 a:F16:100001 b:F64:150001 c:F32:0 d:BF16:7x3 e:F32:300003 f:F64:
	for op in mean sum min max median; do gives_file_bytes 4 --op "$op"; done
	gives_file_bytes 4 --op trimmed --trim 0.25
	models 4 a:U8:3 b:I64:200001 c:BOOL:5 d:I16:9
	for op in mean and or xor; do gives_file_bytes 4 --op "$op"; done
}

@test "weights count, in a job of any size" {
	needs_mpi
	models 3 w:F32:5
	on_ranks 3 'fl-allreduce --server mpi --weight $((rank * 7)) m$rank.safetensors \
		--summary --fields weight,ranks -o o$rank.safetensors >summary.$rank'
	fl-allreduce --weights 0,7,14 m?.safetensors | cmp - o2.safetensors
	same "$(<summary.1)" "weight=21 ranks=3"
	rm m[12].safetensors
	gives_file_bytes 1
}

@test "memory does not grow with the model" {
	needs_mpi
	make-model m.safetensors w:F32:80M=1,2,3
	on_ranks 2 'command time -f %M -o peak.$rank \
		fl-allreduce --server mpi --no-sync m.safetensors -o o$rank.safetensors'
	same "$(uniq said)" "0 "
	fl-model diff m.safetensors o1.safetensors
	[[ -n ${FL_SANITIZED-} ]] || (($(sort -n peak.* | tail -1) < 48 * 1024))
}

@test "ranks that disagree all fail with 65, told who differs and how" {
	needs_mpi
	models 3 w:F32:4
	all_fail "65 fl-allreduce: rank 1 has op max, but rank 0 has mean" \
		'fl-allreduce --server mpi $([ $rank != 1 ] || echo --op max) m0.safetensors -o o$rank'
	make-model m2.safetensors w:F32:2x2
	all_fail "65 fl-allreduce: rank 2: tensor w has shape ?2,2?, but ?4? in rank 0" \
		'fl-allreduce --server mpi m$rank.safetensors -o o$rank'
	same "$(find . -name 'o?' -o -name '*.part')" ""
}

@test "a bad value fails all ranks, and names the rank that gave it" {
	needs_mpi
	models 3 a:F32:500000 b:F32:3
	make-model m0.safetensors a:F32:500000 b:F32:3=1,2,nan
	all_fail "65 fl-allreduce: rank 0: tensor b: element 2 is NaN" \
		'fl-allreduce --server mpi m$rank.safetensors -o o$rank'
	same "$(find . -name 'o?' -o -name '*.part')" ""
}

@test "a rank without its input lets the others go at once" {
	needs_mpi
	models 2 w:F32:4
	on_ranks 3 'fl-allreduce --server mpi m$rank.safetensors -o o$rank'
	same "$(uniq said)" "69 fl-allreduce: rank 2 has left without making this call
66 fl-allreduce: m2.safetensors: No such file or directory"
}

@test "a rank that never calls is named at the timeout, and the job ends" {
	needs_mpi
	echo 1 >m0
	mkfifo m1
	run ! mpi 2 fl-allreduce --server mpi --timeout 200ms 'm{rank}' -o 'o{rank}'
	matches "$output" "*fl-allreduce: mpi: waited 0.2s for rank 1*"
}

@test "files and folders are broadcast, and any lengths gathered" {
	needs_mpi
	mkdir folder
	head -c 2500000 /dev/urandom | tee folder/big >part0
	touch part1
	echo last >part2
	mpi 3 fl-broadcast --server mpi --root 1 folder -o 'copy{rank}'
	diff -r folder copy2
	mpi 3 fl-allgather --server mpi 'part{rank}' -o 'all{rank}'
	cat part? | cmp - all1
}

@test "flpipe.h runs on MPI, whether or not the program uses MPI itself" {
	needs_mpi
	for mode in alone hosted; do
		same "$(mpi 3 "$FL_BUILD/tests/mpi/ranks" "$mode")" $'ok\nok\nok'
	done
}

@test "what only a server can do is refused" {
	needs_mpi
	all_fail "64 fl-allgather: rank 0: MPI keeps no results, so a seq needs fl-serve" \
		'fl-allgather --server mpi --group g --seq 1 /dev/null'
}

@test "tasks that MPI cannot join up do not each reduce alone" {
	needs_mpi
	echo 1 >m
	run -64 "$ROOT/tests/mpi/run" env OMPI_MCA_ess_singleton_isolated=1 PMI_RANK=0 PMI_SIZE=4 \
		fl-allreduce --server mpi m
	matches "$output" "*this is one of 4 tasks, but MPI sees no others*"
}

@test "under fl-serve, mpirun's ranks need no flags" {
	needs_mpi
	models 4 w:F32:1000
	"$ROOT/tests/mpi/run" fl-serve -- \
		mpirun -n 4 fl-allreduce --live 'm{rank}.safetensors' -o 'o{rank}.safetensors'
	fl-allreduce m?.safetensors | cmp - o3.safetensors
}

@test "nothing but the module links MPI, and its absence is explained" {
	run -0 readelf --dynamic "$FL_BUILD"/bin/* "$FL_BUILD/lib/libflpipe.so"
	[[ $output == *libc.so* && $output != *libmpi* ]]
	mkdir bin
	cp "$FL_BUILD/bin/fl-allgather" bin
	refuses 69 "there is no $PWD/lib/flpipe/mpi.so, as when flpipe was built without MPI" \
		bin/fl-allgather --server mpi /dev/null
	FL_MPI_MODULE=$FL_BUILD/lib/libflpipe.so refuses 69 "undefined symbol: fl_mpi_module" \
		fl-allgather --server mpi /dev/null
}
