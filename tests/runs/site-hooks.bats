#!/usr/bin/env bats
# Hooks in runs at sites.
# shellcheck disable=SC2016 # The hooks expand their own variables.
load ../common/helpers
load ../common/sites

@test "all four hooks steer a private run, and an early end delivers its result" {
	echo 'echo "$FL_PARAM_lr" >>a.params' >a.hook
	serve_tls a b c
	for id in a b c; do FL_SERVER=$TLS site $id; done
	FL_SERVER=$TLS train --private --sites a,b,c --rounds 9 --before 'echo lr=$FL_ROUND' --select 'grep -v id=c' \
		--reduce 'fl-allreduce --op max --from - -o "$FL_OUTPUT"' --after '[ $FL_ROUND -lt 2 ] || echo stop=yes'
	same "$(xargs <a.params) $(<out/last.txt) $(<c.site/last.txt)" '1 2 20 20'
}

@test "without --out no model comes here, so a hook has no FL_MODEL, and --after is refused" {
	serve
	sites a b
	run_command --workflow swarm --sites a,b --rounds 2 --model first.txt --select 'echo "${FL_MODEL:+yes}" >>has; echo b'
	"${RUN[@]}"
	same "$(xargs <has) $(<a.site/last.txt)" 'yes 20'
	refuses 64 '--after needs --out' "${RUN[@]}" --after true
}
