#!/usr/bin/env bats
# The README's commands, in a fresh clone of the last commit.
load ../common/helpers

@test "the README's commands work, in order" {
	needs_namespaces
	"$ROOT/tests/peers/venv" torch # The commands run without a network.
	outside_bats "$ROOT/tests/manual/try" "$ROOT/README.md" "$ROOT/tests/interop/readme.bash"
}
