#!/usr/bin/env bats
# tests/common/helpers.bash fails a test whose command fails, even if the output is as wanted.
# shellcheck disable=SC2016 # The inner tests expand these.
load ../common/helpers

# write_tests HELPERS BODY...: inner.bats loads that file of tests/common, and has a test for each body.
write_tests() {
	echo "load '$ROOT/tests/common/helpers'; load '$ROOT/tests/common/$1'" >inner.bats
	local body number=0
	for body in "${@:2}"; do
		printf '@test "case %d" {\n%s\n}\n' $((++number)) "$body"
	done >>inner.bats
}

@test "a failure in a substitution or a pipeline fails the test" {
	write_tests helpers \
		'same "$(fl-status --state absent)" ""' \
		'same "$(fl-status --state absent)" "$(true)"' \
		'matches "$(echo text; fl-status --state absent; true)" text' \
		'[[ -z $(fl-status --state absent) ]]' \
		'local text=$(fl-status --state absent)' \
		'cmp /dev/null <(fl-status --state absent)' \
		'same "$(fl-status --state absent | wc -l)" 0' \
		'same "$(exits 1 fl-status --state absent)" ""' \
		'fl-status --state absent | cat'
	run -1 outside_bats bats --tap inner.bats
	same "$(grep -c '^not ok' <<<"$output")" 9
	matches "$output" "*inner.bats:3: status 66 in a subshell: fl-status --state absent*"
}

@test "the teardowns that stop a server report such a failure too" {
	for helpers in live server; do
		write_tests $helpers 'same "$(fl-status --state absent)" ""'
		run -1 outside_bats bats --tap inner.bats
		matches "$output" "*status 66 in a subshell*"
	done
}

@test "a failure that the test expects does not fail it" {
	write_tests helpers \
		'same "$(exits 66 fl-status --state absent)" ""' \
		'same "$(until_cut yes | head -n 1)" y' \
		'run -66 fl-status --state absent' \
		'if [[ $(fl-status --state absent) ]]; then false; fi'
	run -0 outside_bats bats --tap inner.bats
}

@test "BATS still names the line and the status of a plain failure" {
	write_tests helpers $'true\nfl-status --state absent\ntrue'
	run -1 outside_bats bats --tap inner.bats
	matches "$output" "*inner.bats, line 4)*fl-status --state absent' failed with status 66*"
}
