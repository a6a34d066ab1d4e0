#!/usr/bin/env bats
# Runs that the sites carry by themselves. a, b, c and d add 1, 10, 100 and 1000 to the model.
# shellcheck disable=SC2016 # The hooks expand their own variables.
load ../common/helpers
load ../common/sites

# hold ROUND ID...: these sites' trainers wait in that round until the file `go` exists.
hold() {
	local id
	for id in "${@:2}"; do
		echo "[ \$FL_ROUND != $1 ] || { touch held; until [ -e go ]; do sleep 0.02; done; }" >>"$id.hook"
	done
}

# leave OPTION...: start an unattended run, and kill its fl-run once a trainer is held.
leave() {
	start_training --unattended "$@"
	eventually test -e held
	end "$RUN_PID"
}

# Each site halves the model first, and adds how often it has trained, so that any slip shows.
make_order_matter() {
	local id
	for id; do
		echo 'echo x | cat - "$FL_KEPT"/n >"$FL_KEEP/n" 2>/dev/null
			set -- "$1 + $(wc -l <"$FL_KEEP/n") * $FL_PARAM_p - $(cat "$FL_MODEL") / 2"
			set -- "$(awk "BEGIN { printf \"%.12g\", $1 }")"' >>"$id.hook"
	done
}

same_as_attended() {
	local id
	make_order_matter a b c
	hold 2 a b c
	sites a b c
	set -- "$@" --rounds 20 --param p=3 --seed 5
	leave "$@"
	touch go
	for id in a b c; do eventually test -e "$id.site/last.txt"; done
	(($(item ' model=' | wc -l) <= 9))
	mv a.site/last.txt kept.txt
	train --unattended "$@"
	fl-status --reports --fields round,id,status,xxh3,kept_before >unattended
	train "$@" -s attended.state --out attended
	cmp out/last.txt attended/last.txt
	cmp out/last.txt kept.txt
	same "$(fl-status -s attended.state --reports --fields round,id,status,xxh3,kept_before)" "$(<unattended)"
	same "$(fl-status --rounds --fields ok,param_p | uniq -c | xargs) $(wc -l <a.calls)" "20 ok=3 param_p=3 40"
	eventually is_empty spool/mail/items
}

@test "without fl-run, a cyclic run reaches its last round with the bytes of an attended one" {
	serve
	same_as_attended --workflow cyclic --order random --start b --sites c,a,b --clip 50
}

@test "so does a private swarm, whose server reads no report" {
	issue a b c
	serve
	echo '[ $FL_ROUND != 9 ] || grep -rl -e samples= -e recipe= spool >>leaks' >b.hook
	same_as_attended --workflow swarm --private --op median
	same "$(<leaks)" ""
}

outlive_a_site() {
	serve --silence 1
	hold 2 b
	sites a b c
	leave --workflow "$1" --rounds 20 --sites a,b,c
	end "${SITE_PID[b]}"
	eventually test -e c.site/last.txt
	train --unattended --workflow "$1" --rounds 20 --sites a,b,c
	same "$(<out/last.txt) $(outcomes 1) $(outcomes 20)" "$2 a=ok b=ok c=ok a=ok b=failed c=ok"
}

@test "a cyclic run passes over a site that dies for good" { outlive_a_site cyclic 2030; }
@test "a swarm does too, also where that site was to reduce" { outlive_a_site swarm 996.5; }

@test "sites wait for one that the quorum needs, and it joins again, even with a new folder" {
	serve --silence 1
	hold 2 b
	sites a b
	set -- --workflow cyclic --rounds 3 --sites a,b --quorum 2
	leave "$@"
	end "${SITE_PID[b]}"
	refuses 75 'round 2: b is gone, and the round needs it; the sites still wait for it*' train --unattended "$@" --wait 0
	same "$(fl-status --rounds --fields round,ok)" "round=1 ok=2"
	rm -r b.site b.hook
	site b
	eventually test -e a.site/last.txt
	same "$(<a.site/last.txt) $(xargs <a.calls)" "33 train 1 train 2 train 3"
}

@test "a site that comes back with a new folder leaves its model at the server" {
	serve
	hold 2 b
	sites a b
	leave --workflow cyclic --rounds 2 --sites a,b
	end "${SITE_PID[a]}"
	end "${SITE_PID[b]}"
	rm -r a.site b.site b.hook
	once a
	sites b
	eventually test -e b.site/last.txt
	same "$(<b.site/last.txt)" 22
}

@test "the last site that could reduce is waited for, until other options name another" {
	serve --silence 1
	hold 1 a
	sites a d
	set -- --unattended --workflow swarm --rounds 1 --sites a
	leave "$@" --aggregators d
	end "${SITE_PID[d]}"
	touch go
	refuses 75 'round 1: d is gone, and the round needs it;*' train "$@" --aggregators d --wait 0
	train "$@" --wait 0
	same "$(<out/last.txt)" 1
}

@test "a run whose spool is lost says so, and goes on from what it has recorded" {
	serve
	hold 2 a
	sites a
	set -- --unattended --workflow cyclic --rounds 3 --sites a
	start_training "$@"
	eventually test -e held
	eventually grep -qx 1 -r out/.models
	end "$RUN_PID"
	end "$FL_SERVER_PID"
	rm -r spool
	touch go
	serve
	same "$(train "$@" 2>&1) $(<out/last.txt)" \
		"fl-run: run cyclic: the server does not have its handout, so it goes on after round 1 3"
}

@test "a restart of the server or of a site loses no task" {
	serve
	hold 2 a
	sites a b
	leave --workflow swarm --rounds 4 --sites a,b
	end "$FL_SERVER_PID"
	touch go
	end "${SITE_PID[b]}"
	serve
	site b
	eventually test -e b.site/last.txt
	same "$(<b.site/last.txt) $(xargs <a.calls)" "22 train 1 train 2 train 3 train 4"
}

@test "--abort stops the sites and keeps the rounds so far, and the run can go on either way" {
	serve
	hold 3 b
	echo 'echo $$ >pid' | cat - b.hook >hook && mv hook b.hook
	sites a b
	set -- --workflow cyclic --rounds 5 --sites a,b
	leave "$@"
	matches "$(fl-status)" '*rounds, as last recorded; the sites carry it, and its fl-run is interrupted*'
	refuses 66 'other.state: there is no run cyclic to abort' train --unattended --abort "$@" -s other.state
	refuses 64 'run cyclic: the sites are carrying it; give --unattended *' train "$@"
	train --unattended --abort "$@"
	eventually is_gone "$(<pid)"
	eventually is_empty a.site/.fl-site/models
	same "$(<out/last.txt) $(grep -c ^@=close fl.state)" "22 2"
	matches "$(fl-status)" '*the run was aborted*'
	touch go
	train "$@" --rounds 4
	train "$@" --unattended
	same "$(<out/last.txt)" 55
}

@test "other options take the place of those that the sites have" {
	serve
	echo 'set -- "$FL_PARAM_p"' >a.hook
	hold 2 a
	sites a
	leave --workflow swarm --rounds 9 --param p=1
	echo 'set -- "$FL_PARAM_p"' >hook && mv hook a.hook
	train --unattended --workflow swarm --rounds 3 --param p=20
	same "$(<out/last.txt) $(fl-status --rounds --fields param_p | xargs)" "41 param_p=1 param_p=20 param_p=20"
}

@test "a round short of its quorum stops the sites, and the same command tries it again" {
	serve
	echo '[ $FL_ROUND != 2 ] || exit 3' >b.hook
	sites a b
	set -- --unattended --workflow swarm --rounds 3 --sites a,b --quorum 2
	run -75 train "$@"
	same "$output $(<out/last.txt)" "fl-run: round 2: b failed: the trainer exited with status 3
fl-run: round 2: 1 ok of the 2 needed; failed: b 5.5"
	eventually grep -q 'swarm: round 2: 1 ok of the 2 needed; failed: b; the run waits for its fl-run' a.err
	rm b.hook
	train "$@"
	same "$(<out/last.txt)" 16.5
}

@test "no model need come to fl-run, a site may only reduce, and one that does not consent is passed over" {
	issue a b c d
	serve
	echo 7 >own.txt
	site a --model own.txt --allow-admins lead
	site b --allow-runs other
	site c --approve 'cat >>asked'
	site d
	run_command --unattended --workflow swarm --sites a,b,c --aggregators d --results-to c --start a --rounds 2
	"${RUN[@]}"
	same "$(<c.site/last.txt) $(outcomes 2)" "108 a=ok b=failed c=ok"
	[[ ! -e a.site/last.txt && ! -e d.calls ]]
	is_empty fl.state.swarm.run/.models
	grep -q '^stage=send run=swarm round=2 .* unattended=yes action=train' asked
	grep -q 'direction=received peer=a .*item=[0-9a-f]*\.2\.0\.' c.site/transfers.log
}

@test "more than eight sites of a private run share a key" {
	local ids=(s{1..9})
	issue "${ids[@]}"
	serve
	echo 'set -- 18' >s1.hook
	sites "${ids[@]}"
	train --unattended --private --workflow swarm --rounds 2
	same "$(<out/last.txt)" 4
}

@test "sites that cron calls carry a run too" {
	serve
	once a
	once b
	start_training --unattended --workflow cyclic --rounds 2 --sites a,b
	eventually item 'letter=handout' >/dev/null
	end "$RUN_PID"
	for _ in 1 2 3; do
		once a
		once b
	done
	same "$(<a.site/last.txt)" 22
}

@test "a result that the server has altered stops the run, and names the site" {
	serve
	hold 2 b
	sites a b
	leave --workflow cyclic --rounds 2 --sites a,b
	rewrite_item 'letter=[0-9a-f]*\.2\.0\.' 's/task_xxh3=./task_xxh3=/; s/ time=/0 time=/'
	run -75 train --unattended --workflow cyclic --rounds 2 --sites a,b
	matches "${lines[-1]}" '*round 2: the result of a cannot be used: it was made from other inputs'
}

@test "what needs fl-run in each round is refused by name" {
	local option
	set -- fl-run --unattended --rounds 1 --model first.txt --out out
	for option in '-k 1' '--fraction 0.5' '--fastest 1' '--deadline 1' '--best max' '--save-every 1' \
		--sign '--before cat' '--select cat' '--after cat' '--task-time auto'; do
		# shellcheck disable=SC2086 # An option and its value.
		refuses 64 "${option%% *} *does not go with --unattended, whose*" "$@" --server x --workflow swarm $option
	done
	refuses 64 '--unattended needs --workflow cyclic|swarm, not fedavg' "$@" --server x
	refuses 64 '--unattended needs --server' "$@" --workflow cyclic -- true
	refuses 64 '--unattended: it takes at most 100 sites' "$@" --workflow cyclic --server x --sites "$(seq -s , 101)"
	refuses 64 '--abort needs --unattended' fl-run --abort --rounds 1 --model first.txt --out out -- true
	serve
	sites a
	refuses 64 '--unattended: a run of 1 site* 25000 rounds at a time*' train --unattended --workflow cyclic --rounds 25001
}

# In the sample, fl-run has recorded nothing, and b is yet to train in round 2 of 3.
@test "a stored unattended run goes on" {
	cp -r "$DATA"/formats/unattended-1/{fl.state,spool} .
	mkdir a.site
	cp -r "$DATA/formats/unattended-1/a.site" a.site/.fl-site
	serve
	sites a b
	train --unattended --workflow swarm --sites a,b --rounds 3 --param p=1
	same "$(<out/last.txt) $(xargs <a.calls) $(xargs <b.calls)" "16.5 train 3 train 2 train 3"
}
