#!/usr/bin/env bats
load ../common/helpers

@test "the spool's files are cut and changed at every byte" {
	SPOIL_STEP=1 outside_bats bats -f anywhere "$ROOT/tests/live/spool.bats"
}
