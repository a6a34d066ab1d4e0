#!/usr/bin/env bats
# Runs at sites that the first release began. Its coordinator, server and sites are all killed, and
# today's go on from their state, spool, folders and kits.
# shellcheck disable=SC2016 # The hook expands its own variables.
load federation

start_old() {
	start_server old
	start_sites old old old
	plan "$@"
}

# hold_b WORKFLOW OPTION...: start the release's run, and return when a's result of round 2 is
# in the state, and b is at work until ./go exists. In an evaluation, round 2 is a's own model.
hold_b() {
	echo '[ "$FL_ROUND" != 2 ] || { touch held; until [ -e go ]; do sleep 0.02; done; }' >b.hook
	start_old "$@"
	with old spawn "${RUN[@]}"
	RUN_PID=$!
	eventually test -e held
	eventually grep -q '^@=report round=2 id=a \|^@=note name="cell evaluate site:a a"' fl.state
	[[ $1 == cyclic ]] ||
		eventually grep -q '^@=report round=2 id=c \|^@=note name="cell evaluate site:a c"' fl.state
	is_version old "$RUN_PID"
}

end_sites() {
	local id
	for id in a b c; do end "${SITE_PID[$id]}"; done
}

# b_has LINE: its folder has a line that starts so.
b_has() { grep -q "^$1" b.site/.fl-site/runs/*; }

# Each of these kills all the parts. REPEATS is the site whose task is lost with them, if any.

while_b_works() {
	hold_b "$@"
	end "$RUN_PID"
	end "$FL_SERVER_PID"
	end_sites
	touch go
	REPEATS=b
}

with_a_result_at_the_site() {
	hold_b "$@"
	end "$RUN_PID"
	end "$FL_SERVER_PID"
	touch go
	eventually b_has 'result=.* round=2 step=1 '
	end_sites
}

with_a_result_in_the_spool() {
	hold_b "$@"
	end "$RUN_PID"
	touch go
	eventually b_has 'sent=2\.1\.'
	end_sites
	end "$FL_SERVER_PID"
}

# The round is closed, and fl-run is about to record the model that came of it.
after_the_reduction() {
	start_old "$@"
	strace -qq -o /dev/null true || skip "needs ptrace"
	run -137 with old strace -qq -o /dev/null -P "out/$1/rounds" -e trace=%file \
		-e inject=%file:signal=KILL "${RUN[@]}" --save-every 2
	end "$FL_SERVER_PID"
	end_sites
	grep -q '^@=close round=2 ' fl.state
	run -1 grep ' done=2 ' fl.state
}

# Today's server finds there what the release's does. The run's end would not show that, since
# sites send again whatever a server has lost.
takes_over_the_spool() {
	local version
	for version in old new; do
		start_server "$version"
		with "$version" fl-status --server "$FL_SERVER" >listed
		grep '^kind=run ' listed >"$version.listed"
		[[ $version == new ]] || end "$FL_SERVER_PID"
	done
	diff old.listed new.listed
}

# survives_upgrade MOMENT WORKFLOW OPTION...: the same files, and no finished task is done again.
survives_upgrade() {
	local REPEATS=none id
	[[ $* != *--private* ]] || make_kits old
	"$@"
	takes_over_the_spool
	start_sites new new new
	ends_calmly new "${@:2}"
	fl-status --check
	for id in a b c; do
		[[ $id == "$REPEATS" ]] || diff "$CALM/$2.calls/$id.calls" "$id.calls"
	done
}

@test "fedavg, killed while a site trains" { survives_upgrade while_b_works fedavg; }
@test "fedavg, killed with a result at its site" { survives_upgrade with_a_result_at_the_site fedavg; }
@test "fedavg, killed with a sealed result in the spool" {
	survives_upgrade with_a_result_in_the_spool fedavg --private
}
@test "fedavg, killed after a reduction" { survives_upgrade after_the_reduction fedavg; }

@test "private cyclic, killed while a site trains" { survives_upgrade while_b_works cyclic --private; }
@test "cyclic, killed with a result at its site" { survives_upgrade with_a_result_at_the_site cyclic; }
@test "cyclic, killed with a result in the spool" { survives_upgrade with_a_result_in_the_spool cyclic; }

@test "a swarm, killed while a site trains" { survives_upgrade while_b_works swarm; }
@test "a private swarm, killed with a result at its site" {
	survives_upgrade with_a_result_at_the_site swarm --private
}
@test "a swarm, killed with a result in the spool" { survives_upgrade with_a_result_in_the_spool swarm; }
@test "a private swarm, killed after a reduction" { survives_upgrade after_the_reduction swarm --private; }

@test "an evaluation, killed while a site scores" { survives_upgrade while_b_works evaluate; }
