#!/usr/bin/env bats
load ../helpers

@test "the server survives a disk that stays broken, and a kill at each change" {
	FAULTS='break kill' outside_bats bats "$ROOT/tests/faults-serve.bats"
}
