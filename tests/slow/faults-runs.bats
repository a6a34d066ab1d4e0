#!/usr/bin/env bats
# Each change that a run or a site makes to the disk fails in turn, in every way.
load ../common/helpers

survives() { "$ROOT/tests/chaos/disk" "$1" "${FAULTS:-fail break kill cut}" "${@:2}"; }

@test "fl-run, with a quorum, an optimiser and a best model" {
	survives local --rounds 2 --quorum 1 --optimizer avgm --best max
}

@test "fl-run, in a cyclic run" {
	survives local --rounds 2 --workflow cyclic --clip 50
}

@test "fl-run through a server" {
	survives coordinator --rounds 2 --quorum 1
}

@test "fl-run through a server, in a swarm" {
	survives coordinator --rounds 1 --workflow swarm
}

@test "fl-site" {
	survives site --rounds 1
}

@test "fl-site, as a swarm's aggregator" {
	survives site --rounds 1 --workflow swarm
}
