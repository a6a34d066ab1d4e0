#!/usr/bin/env bats
# The first release's own examples print the same, and make the same models, with today's commands.
load versions

EXAMPLES=$RELEASE/examples

setup_file() { cc -O2 -o "$BATS_FILE_TMPDIR/train" "$EXAMPLES/digits/train.c" -lm; }

teardown() { find . -name stderr -exec cat {} +; }

# in_folder FOLDER VERSION COMMAND...: what it prints goes to FOLDER/stdout and FOLDER/stderr.
in_folder() (
	mkdir -p "$1"
	cp "$BATS_FILE_TMPDIR/train" "$1"
	cd "$1" || exit
	with "${@:2}" >stdout 2>stderr
)

# are_alike FOLDER FOLDER: but for the states and the trainers' logs, which hold times of day,
# and for the files in UNSTEADY.
are_alike() { diff -r -x '*.state' -x '*.idx' "${UNSTEADY[@]/#/--exclude=}" -x logs "$1" "$2"; }

# is_the_same COMMAND...
is_the_same() {
	in_folder old old "$@"
	in_folder new new "$@"
	[[ -s old/stdout ]]
	are_alike old new
}

@test "each command of the release is still there, and each version runs its own" {
	local file
	for file in "${BUILD_OF[old]}"/bin/*; do
		same "$(with old command -v "${file##*/}")" "$file"
		same "$(with new command -v "${file##*/}")" "$FL_BUILD/bin/${file##*/}"
		run -1 cmp -s "$file" "$FL_BUILD/bin/${file##*/}"
	done
}

@test "digits" { is_the_same "$EXAMPLES/digits/run" 5; }
@test "soup" { is_the_same "$EXAMPLES/soup/run"; }
@test "poisoned" { is_the_same "$EXAMPLES/poisoned/run"; }
@test "workflows" { is_the_same "$EXAMPLES/workflows/run"; }
@test "make" { is_the_same make -f "$EXAMPLES/make/Makefile" ROUNDS=2; }

@test "ranks" {
	UNSTEADY=(spool) # A stored result has the call of whichever rank came first.
	is_the_same fl-serve -q --spool spool -- "$EXAMPLES/ranks/shell-jobs"
}

@test "policies, also when today's commands take over from the release" {
	UNSTEADY=(random oort weighted round-robin power-of-choice) # Its states.
	in_folder both old "$EXAMPLES/policies/run" 5000 1
	# It draws a fleet with awk's rand(), which differs between runs, unless it finds one.
	mkdir old new
	cp -r both/{devices.csv,data} old
	cp -r both/{devices.csv,data} new
	is_the_same "$EXAMPLES/policies/run" 5000 2
	in_folder both new "$EXAMPLES/policies/run" 5000 2
	are_alike old both
}

# Its dispatchers race, which decides the order of its lines and each worker's share of the tasks.
pool() {
	"$EXAMPLES/pool/run" >printed
	sed -E 's/( ran on [a-z]+)-[0-9]$/\1/; s/^([^\t]*\t[^\t]*\t)[0-9]*/\1N/' printed | sort
	rm printed
}

@test "pool" { is_the_same pool; }

cron() {
	local id
	"$EXAMPLES/digits/run" 0
	fl-select --set seed=1
	export ROUNDS=2 COHORT=3 QUORUM=3
	for _ in 1 2; do
		"$EXAMPLES/cron/hub-tick"
		while read -r id; do "$EXAMPLES/cron/site-tick" "$id"; done <cohort
	done
	"$EXAMPLES/cron/hub-tick"
	[[ -e models/2.safetensors ]]
}

@test "cron" { is_the_same cron; }

@test "bats: its tests pass with today's commands and helpers" {
	run -0 outside_bats env BATS_LIB_PATH="$ROOT/tests/bats" bats --tap "$EXAMPLES/bats/digits.bats"
	same "${lines[0]} $(grep -c '^ok ' <<<"$output")" "1..3 3"
}
