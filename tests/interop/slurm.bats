#!/usr/bin/env bats
# examples/slurm and the collectives, on a real Slurm.
# shellcheck disable=SC2016 # The scripts expand their own variables.
load ../common/helpers

export EXAMPLES=$ROOT/examples
WITH_SLURM=$ROOT/tests/interop/with-slurm

setup() {
	needs_namespaces
	enter_scratch
	cp "$FL_BUILD/examples/digits/train" .
	"$EXAMPLES/digits/run" 0
	fl-select --set seed=1
}

# on_slurm SCRIPT: in it, `drain` waits for the queue to empty.
on_slurm() {
	timeout 600 "$WITH_SLURM" dash -ec 'drain() { while squeue -h | grep -q .; do sleep 0.2; done; }
		'"$1" 3>&-
}

# is_the_demos MODEL ROUNDS
is_the_demos() {
	mkdir ../plain
	(cd ../plain && "$EXAMPLES/digits/run" "$2")
	fl-model diff "$1" "../plain/models/$2.safetensors"
}

@test "job arrays train the rounds one after another, to the plain demo's model" {
	on_slurm '"$EXAMPLES/slurm/submit" 3; drain; "$EXAMPLES/slurm/submit" 3; squeue -h >queue'
	[[ ! -s queue && ! -e rounds/4 ]]
	is_the_demos models/3.safetensors 3
}

@test "short of its quorum the chain stops, and the next submit trains only the missing" {
	mkdir away
	fl-select -k 10 --round 1 | sed -n 1,3p | xargs -I '{}' mv 'data/{}.csv' away
	on_slurm '"$EXAMPLES/slurm/submit" 2; drain'
	matches "$(<rounds/1/close.log)" "fl-feedback: round 1: 7 ok of the 8 needed; missing: *"
	[[ ! -e models/1.safetensors ]]

	mv away/* data
	touch -d 2001-01-01 rounds/1/*
	on_slurm '"$EXAMPLES/slurm/submit" 2; drain'
	same "$(find rounds/1 -name '*.safetensors' -newermt 2002-01-01 | wc -l)" 3
	is_the_demos models/2.safetensors 2
}

@test "fl-run starts its trainers as job steps, to the plain demo's model" {
	mv train real-train
	printf '#!/bin/sh\necho $SLURM_STEP_ID >>steps\nexec ./real-train\n' >train
	chmod +x train
	on_slurm 'sbatch --wait "$EXAMPLES/slurm/fl-run.job" 2 || { cat fl-run.log; exit 1; }'
	same "$(sort -n steps | xargs)" "$(seq 0 19 | xargs)"
	is_the_demos run/last.safetensors 2
}

@test "resident trainers take their tasks through srun, to the plain demo's model" {
	export RESIDENT=$ROOT/tests/common/resident
	cat >job <<-'END'
		#!/bin/sh
		exec fl-run --rounds 2 -k 10 --model models/0.safetensors --out run -j 3 --resident \
			-- srun --quiet --exact --nodes 1 --ntasks 1 sh -c 'echo $SLURM_STEP_ID >>steps; exec "$RESIDENT" ./train'
	END
	on_slurm 'sbatch --wait --ntasks 3 --output log job || { cat log; exit 1; }'
	same "$(sort steps | xargs), $(cut -d ' ' -f 1 starts | sort | xargs), $(wc -l <requests)" "0 1 2, 0 1 2, 20"
	is_the_demos run/last.safetensors 2
}

@test "the README's commands work" {
	timeout 600 "$WITH_SLURM" "$ROOT/tests/manual/try" "$EXAMPLES/slurm/README.md" 3>&-
}

@test "the tasks of a step, and of an array, know their ranks" {
	for rank in 0 1 2; do echo "$rank" >"m$rank"; done
	on_slurm 'fl-serve -q -- srun -n 3 fl-allreduce --live --op sum "m{rank}" >step
		fl-serve -q -- sbatch --wait --array 5-7 --wrap "fl-allgather m{rank} -o array{rank}"'
	same "$(xargs <step), $(xargs <array2)" "3 3 3, 0 1 2"
}

@test "--server mpi runs under srun" {
	[[ -e $FL_BUILD/lib/flpipe/mpi.so ]] || skip "needs MPI: make setup-mpi"
	for rank in 0 1 2; do echo "$rank" >"m$rank"; done
	on_slurm 'srun --mpi=pmix -n 3 fl-allreduce --server mpi --op sum "m{rank}" >sums'
	same "$(xargs <sums)" "3 3 3"
}
