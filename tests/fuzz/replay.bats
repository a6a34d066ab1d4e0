#!/usr/bin/env bats
# The fuzz targets of `make fuzz`, on their seeds and on each input that once showed a fault.
load ../common/helpers
load targets

@test "each parser keeps its promises on its seeds, and on what once broke it" {
	local target seeds=$PWD
	cd "$ROOT"
	for target in "${TARGETS[@]}"; do
		sow "$target" "$seeds/$target"
		"$FL_BUILD/tests/replay/$(program_of "$target")" "$seeds/$target"/*
	done
}
