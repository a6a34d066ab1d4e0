#!/usr/bin/env bats
# A run on a failing disk. tests/slow/faults-runs.bats strikes every change, in every way.
load ../common/helpers

@test "a local run survives a failed change to the disk, and a power cut" {
	EVERY=4 "$ROOT/tests/chaos/disk" local "fail cut" --rounds 1 --quorum 1
}

@test "a site and its coordinator sync in an order that a power cut cannot harm" {
	for part in site coordinator; do
		mkdir $part
		(cd $part && "$ROOT/tests/chaos/disk" $part "" --rounds 2 --workflow swarm)
	done
}

@test "with --no-sync it could" {
	run -1 "$ROOT/tests/chaos/disk" local "" --rounds 1 --no-sync
	matches "$output" "*is put in place before its bytes are safe*"
}
