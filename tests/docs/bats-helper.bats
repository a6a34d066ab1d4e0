#!/usr/bin/env bats
# The helpers of flpipe-bats(7). Each check must be able to fail.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers

setup() {
	enter_scratch
	echo 1 2 >m.txt
}

# finds GLOB SCRIPT: fl_check_trainer must fail on this trainer, with a message that holds GLOB.
finds() {
	run -1 fl_check_trainer "St. Mary's" m.txt sh -c "$2"
	matches "$output" "*$1*"
}

@test "the example passes" {
	run -0 outside_bats env BATS_LIB_PATH="$ROOT/tests/bats" bats "$ROOT/examples/bats"
	same "${lines[0]}" 1..3
}

@test "a trainer that breaks the contract is found out, with its log" {
	finds "exited with status 3*out of cheese" 'echo out of cheese >&2; exit 3'
	finds "no report" 'echo 3 4 >$FL_OUTPUT'
	finds "no model" 'echo samples=1'
	finds "shape" 'echo 3 >$FL_OUTPUT; echo samples=1'
	finds "NaN" 'echo 3 nan >$FL_OUTPUT; echo samples=1'
	finds "no samples" 'echo 3 4 >$FL_OUTPUT; echo loss=1'
	finds "unchanged" 'cat $FL_MODEL >$FL_OUTPUT; echo samples=1 loss=1'
	finds "neither loss nor metric" 'echo 3 4 >$FL_OUTPUT; echo samples=1'
	finds "failed to evaluate" '[ $FL_TASK = train ] && echo 3 4 >$FL_OUTPUT && echo samples=1'
}

@test "a trainer that only trains may say so, and its work is there to look at" {
	fl_check_trainer --no-evaluate "a b" m.txt sh -c 'echo 3 4 >$FL_OUTPUT; echo samples=7'
	same "$(<"$FL_TRAINED")" "3 4"
	matches "$FL_REPORT" '* id="a b" *samples=7 *'
	same "$(ls -A)" m.txt
}

@test "a resident trainer is checked too, with its parameters" {
	fl_check_trainer --resident --param=to=5 a m.txt "$ROOT/tests/common/resident" \
		sh -c 'echo $FL_PARAM_to 4 >$FL_OUTPUT; echo samples=7 loss=1'
	same "$(<"$FL_TRAINED")" "5 4"
	run -1 fl_check_trainer --secure a m.txt true
	matches "$output" "usage: *"
}

@test "a test gets kits and sites for a secure run, or hears that a site has ended" {
	fl_issue_kits lead a b c
	fl_start_server --quiet --no-sync --spool spool
	for id in a b c; do
		fl_start_site $id --no-sync --kit $id.kit -- sh -c 'echo 3 4 >$FL_OUTPUT; echo samples=1'
	done
	fl-run --no-sync --server "$FL_SERVER" --kit lead.kit --secure --wait 0 --rounds 1 --model m.txt --out out
	same "$(<out/last.txt)" "3 4"
	run -1 fl_start_site d --nonsense -- true
	matches "$output" "*ended before it was online"
}

@test "models are compared within a tolerance, and a difference is shown" {
	echo 1 2.01 | fl-model convert - near.npy
	fl_assert_models m.txt m.txt
	fl-model convert m.txt m.npy
	fl_assert_models m.npy near.npy 0.1
	run -1 fl_assert_models m.npy near.npy 0.001
	matches "$output" "*a=2 b=2.01*not the same within 0.001"
	run -1 fl_assert_models m.npy missing.npy
}

@test "a test gets a state and a server of its own, which ends with it" {
	FL_KIT=mine.kit FL_PROXY=mine:3128
	fl_setup
	[[ -z ${FL_KIT-}${FL_PROXY-} ]]
	fl-register id=a
	[[ -e $BATS_TEST_TMPDIR/fl.state ]]
	fl_start_server --quiet
	same "$(fl-allreduce --live --rank 0 --size 1 --connect-timeout 0 m.txt)" "1 2"
	fl_teardown
	run ! kill -0 "$FL_SERVER_PID"
}

@test "a teardown ends what has no process group yet" {
	mkfifo never
	setsid() { read -r <never; }
	fl_spawn true
	fl_teardown
	run ! kill -0 $!
}

@test "a teardown spares a stranger that has since got the id of what was spawned" {
	local code=0
	setsid sleep 60 3>&- &
	eventually pgrep -g $!
	echo "$! 0" >"$BATS_TEST_TMPDIR/spawned" # As if the id was ours when the machine started.
	fl_teardown
	kill -TERM $!
	wait $! || code=$?
	same $code $((128 + 15))
}

@test "a server that cannot start, or a wait that cannot end, fails" {
	run -1 fl_start_server --nonsense
	matches "$output" "*ended before it was ready"
	FL_BATS_PATIENCE=-1 run -1 fl_eventually false
	same "$output" "never came true: false"
}
