#!/usr/bin/env bats
# At each of the server's changes, the disk fails once or for good, or the server is killed.
load ../common/helpers
load ../common/faults-serve

export FAULTS='fail break kill'

@test "a first result, in a new spool, with a ready file" { try_first_result; }
@test "a result that displaces an old one, whose number never looks unused" { try_displacing_result; }
@test "a run's opening, and a letter in place of another" { try_replaced_letter; }
@test "a run's end, which clears its letters only once it is on record" { try_ended_run; }
@test "a site's arrival and its model, when it tries again at the same server" { try_site_that_retries; }
@test "a group, a run and a site that are forgotten" { try_forgetting; }
