#!/usr/bin/env bats
# Private runs of more than eight sites, whose models are sealed to a key that the sites share.
# shellcheck disable=SC2016 # The hooks expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/crowd

readers() { grep -aoh 'reader=[^ ]*' "$@" | sed -E 's/reader=[0-9a-f]{16}-.*/group/; s/reader=//' | xargs; }

@test "a round's bytes grow with the sites, not with their square" {
	crowd 30
	for workflow in fedavg cyclic swarm; do
		(($(round_bytes $workflow 30) * 10 <= $(round_bytes $workflow 10) * 36))
	done
}

@test "the key outlives the coordinator, which is no reader of a swarm's updates" {
	crowd 9
	echo 'set -- 1; [ -e mended ] || exit 1' >s9.hook
	run -75 train --private --workflow swarm --sites "$(first 9)" --rounds 1
	same "$(readers "$(item "from=s1 model=")")" group
	same "$(sed -n 's/^key=.* site=\([^ ]*\) .*/\1/p' out/.models/swarm/keys | sort -u | xargs)" "${IDS[*]}"
	end "${SITE_PID[s1]}"
	touch mended
	run -0 train --private --workflow swarm --sites "$(first 9)" --aggregators "$(first 10 | cut -d , -f 2-9)" \
		--results-to s2 --rounds 1
	same "$output$(<out/last.txt)" 1
}

@test "a site that is left out gets no copy of the next key" {
	crowd 10
	train --private --workflow cyclic --sites "$(first 10)" --rounds 1
	train --private --workflow cyclic --sites "$(first 9)" --rounds 2
	same "$(<out/last.txt)" 19
	same "$(grep -c ^reader= out/.models/cyclic/keys) $(grep -c 'site=s10 ' out/.models/cyclic/keys)" "2 1"
}
