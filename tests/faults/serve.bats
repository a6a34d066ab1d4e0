#!/usr/bin/env bats
# Each of the server's changes to the disk fails once. tests/slow has more cases, and more ways.
load ../common/helpers
load ../common/faults-serve

@test "a result that displaces an old one, whose number never looks unused" { try_displacing_result; }
@test "a run's end, which clears its letters only once it is on record" { try_ended_run; }
