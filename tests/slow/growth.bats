#!/usr/bin/env bats
# How a private round grows with its sites, and how far a long state compacts. Each prints its figures.
load ../common/helpers
load ../common/sites
load ../common/crowd

@test "a private round at 200 sites takes at most 12 times the bytes of one at 20" {
	crowd 200
	for workflow in fedavg cyclic swarm; do
		small=$(round_bytes $workflow 20) large=$(round_bytes $workflow 200)
		echo "# $workflow: $small and $large bytes" >&3
		((large <= 12 * small))
	done
}

@test "after 10,000 rounds of 20 clients, compact leaves at most a fifth of the state" {
	for policy in random oort; do
		export FL_STATE=$policy.state
		seq 1000 | sed 's/.*/id=& samples=&/' | fl-register
		fl-select --set policy=$policy
		# BATS's traps would slow the loop tenfold.
		# shellcheck disable=SC2016
		bash -o pipefail -ec 'for round in {1..10000}; do
			fl-select --no-sync -k 20 | sed "s/.*/id=& reward=&.$((round % 9))/" | fl-feedback --no-sync --close
		done' >/dev/null
		fl-status --rounds >rounds
		fl-select -k 20 --explain >scores
		before=$(stat -c %s $policy.state)
		fl-state compact
		after=$(stat -c %s $policy.state)
		echo "# $policy: $before and $after bytes" >&3
		fl-status --rounds | cmp - rounds
		fl-select -k 20 --explain | cmp - scores
		((5 * after <= before))
	done
}
