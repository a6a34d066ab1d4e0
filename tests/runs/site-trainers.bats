#!/usr/bin/env bats
# Resident trainers, parameters, kept state and reports, at sites.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/mail

# resident_site ID AMOUNT
resident_site() {
	spawn fl-site --no-sync --name "$1" --resident -- "$ROOT/tests/common/resident" ./add "$2" 2>>"$1.err"
	SITE_PID[$1]=$!
}

# The site's trainer then adds the rate and the number of its own finished tasks, not its amount.
count_tasks() {
	cat >"$1.hook" <<-'END'
		count=$(($(cat "$FL_KEPT/count" 2>/dev/null) + 1))
		echo "$count" >"$FL_KEEP/count"; echo TOP-SECRET >"$FL_KEEP/secret"
		set -- "$(awk "BEGIN { print $1 * $count * ${FL_PARAM_lr-1} }")"
	END
}

trainers_gone() {
	local job pid
	while read -r job pid; do
		((job == 0)) && is_gone "$pid" || return
	done <starts
}

@test "resident and one-shot sites give the same bytes, and a site ends its trainer with the run" {
	local workflow
	serve
	count_tasks a
	count_tasks b
	sites a b
	for workflow in fedavg cyclic swarm; do
		train --sites a,b --rounds 3 --workflow "$workflow" --param lr=0.1 --out "$workflow"
	done
	end "${SITE_PID[a]}" TERM
	end "${SITE_PID[b]}" TERM
	resident_site a 1
	resident_site b 10
	for workflow in fedavg cyclic swarm; do
		: >starts
		train --sites a,b --rounds 3 --workflow "$workflow" --param lr=0.1 -s resident.state
		cmp "$workflow/last.txt" out/last.txt
		same "$(wc -l <starts)" 2
		eventually trainers_gone
	done
	same "$(<cyclic/last.txt) ($(cat a.err b.err))" "6.6 ()"
	matches "$(tail -n 1 requests)" '*"run":"swarm"*"params":{"lr":0.1}}'
}

@test "a site that gets no results ends its trainer too, whether that is idle or at work" {
	serve
	echo '[ $FL_ROUND = 1 ] || { touch held; exec sleep 300; }' >a.hook
	echo '[ $FL_ROUND = 1 ] || until [ -e held ]; do sleep 0.01; done' >b.hook
	resident_site a 1
	eventually server_shows "id=a online=yes connected=yes"
	sites b
	train --sites a,b --rounds 1 --results-to b
	eventually trainers_gone
	train --sites a,b --rounds 2 --fastest 1 --results-to b
	same "$(wc -l <starts)" 2
	eventually trainers_gone
}

@test "a site passes on the run's name and parameters, and none that it inherited" {
	serve
	echo 'env | grep "^FL_\(PARAM_\|RUN=\|JOB=\)" | sort >seen' >a.hook
	FL_PARAM_old=1 sites a
	train --sites a --rounds 1 --run study --param lr=0.5
	same "$(xargs <seen)" "FL_JOB=0 FL_PARAM_lr=0.5 FL_RUN=study"
}

@test "orders of version 2 are followed, but not with a parameter that a shell could act on" {
	local bad
	serve
	echo 'echo "$FL_PARAM_lr" >seen' >a.hook
	for bad in 'lr=$(id)' 'lr=0;id' 'PATH=/x' 'lr=0.125'; do
		rm -rf a.site
		mkdir a.site
		cp -r "$DATA/formats/site-folder-2" a.site/.fl-site
		sed -i "s|lr=0.125|$(printf %-8s "$bad")|" a.site/.fl-site/runs/fedavg
		[[ $bad == lr=0.125 ]] || refuses 65 "runs/fedavg: *params: * is not one or more of" once a
	done
	[[ ! -e seen ]]
	once a
	same "$(<seen)" 0.125
}

@test "a site's kept state survives a kill, is not changed by the killed task, and stays there" {
	serve
	count_tasks a
	echo '[ $FL_ROUND != 2 ] || [ -e held ] || { touch held; exec sleep 300; }' >>a.hook
	sites a
	start_training --sites a --rounds 3
	eventually test -e held
	end "${SITE_PID[a]}"
	site a
	ends_with 0 "$RUN_PID"
	same "$(<out/last.txt) $(cat a.site/kept/fedavg-*/a/3/count)" "6 3"
	same "$(grep -rl TOP-SECRET out spool fl.state a.site | cut -d / -f 1,2 | uniq)" a.site/kept
}

@test "a trainer's reason reaches the coordinator, and a line of its log does not" {
	serve
	echo 'echo "status=failed reason=\"no labels\""; exit' >a.hook
	echo 'trap "echo \"samples: 70 of Roe\"" EXIT' >c.hook
	sites a c
	run -0 train --sites a,c --rounds 1 --quorum 1
	matches "$output" "*a failed to train: the report says status=failed: no labels*"
	matches "$output" "*round 1: c: another line * disagrees *fl-site there names the line*"
	matches "$(<c.err)" '*not the line "samples: 70 of Roe"*'
	run -1 grep -rF Roe - fl.state spool <<<"$output"
}

@test "a trainer that overwrites FL_MODEL at a site cannot lose the model for the next site" {
	serve
	echo '[ $FL_ROUND != 2 ] || echo 5000 >"$FL_MODEL"' >a.hook
	sites a b
	run_command --workflow cyclic --sites b,a --rounds 3 --quorum 1 --model first.txt --results-to a
	run -0 "${RUN[@]}"
	matches "$output" "*round 2: a failed to train: FL_MODEL changed*"
	same "$(<a.site/last.txt)" 32
}
