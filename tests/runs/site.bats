#!/usr/bin/env bats
# fl-site, and fl-run through a server.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites

HANG='echo $$ >"$FL_ID.pid"; exec sleep 600'

@test "each workflow gives at sites what it gives on one machine, and the sites keep the result" {
	serve
	sites a b c
	for workflow in fedavg cyclic swarm; do
		train --workflow $workflow --sites a,b,c --rounds 3
		fl-run -s local.state --workflow $workflow --sites a,b,c --rounds 3 --model first.txt \
			--out local -- sh -c 'case $FL_ID in a) ./add 1 ;; b) ./add 10 ;; c) ./add 100 ;; esac'
		cmp out/last.txt local/last.txt
		cmp out/last.txt c.site/last.txt
	done
	same "$(<out/last.txt)" 111
	eventually is_empty a.site/.fl-site/models
	is_empty spool/mail/items
	same "$(cat ./?.err)" ""
}

@test "a model that is a folder travels whole" {
	issue a b
	serve
	make-model model/ w:F32:3=1,2,3
	echo '{}' >model/config.json
	for id in a b; do
		spawn fl-site --no-sync --kit $id.kit -- sh -c 'cp -r "$FL_MODEL"/. "$FL_OUTPUT"; echo samples=1'
	done
	for privacy in "" --private; do
		run_command --run "swarm$privacy" --workflow swarm --sites a,b --rounds 2 --model model/ \
			--out "out$privacy" $privacy
		"${RUN[@]}"
		fl-model diff model/ "out$privacy/last/"
		diff -r "out$privacy/last" b.site/last
		cmp model/config.json b.site/last/config.json
	done
}

@test "a connected site is registered with its keys, and goes offline only by silence" {
	serve -s hub.state
	site a Num_Examples=12 region="far north"
	site b --silence 1s
	eventually server_shows "id=a online=yes"
	eventually server_shows "id=b online=yes"
	end "${SITE_PID[a]}"
	kill -STOP "${SITE_PID[b]}"
	eventually server_shows "id=b online=no"
	registry() { [[ $(fl-register -s hub.state --list --fields id,samples,region,online | xargs -d '\n') == "$1" ]]; }
	eventually registry 'id=a samples=12 region="far north" online=yes id=b online=no'
	kill -CONT "${SITE_PID[b]}"
	eventually registry 'id=a samples=12 region="far north" online=yes id=b online=yes'
}

@test "heartbeats go on while a trainer outlasts the silence" {
	serve
	echo 'sleep 7' >a.hook
	site a --silence 6s # Long enough for a busy machine to stall the site for some seconds.
	train --sites a --rounds 1
	same "$(<out/last.txt)" 1
}

@test "the server shows each site's last word, and notes it in its state" {
	serve -s hub.state
	echo '[ $FL_ROUND != 1 ] || exit 3' >b.hook
	echo '[ $FL_ROUND != 2 ] || until [ -e go ]; do sleep 0.01; done' >a.hook
	sites a b
	start_training --sites a,b --quorum 1 --rounds 2
	eventually server_shows "id=a .* run=fedavg round=2 action=training done=no"
	eventually server_shows 'id=b .* round=2 action=waiting error="the trainer.* 3.*" done=no'
	server_shows "kind=run run=fedavg state=open"
	touch go
	wait "$RUN_PID"
	eventually server_shows "id=b .* round=2 action=finished error=.* done=yes"
	end "$FL_SERVER_PID" TERM
	grep -q 'name="site a" run=fedavg round=2 action=finished done=yes' hub.state
	matches "$(fl-status -s hub.state)" "*site      a: run=fedavg round=2 action=finished done=yes*"
}

@test "--once does one task a call, says nothing, and is not taken for gone in between" {
	serve --silence 2s
	run -0 once a
	same "$output" ""
	start_training --sites a --rounds 2
	tick a
	same "$(<a.calls)" "train 1"
	tick a
	run -0 tick a
	same "$output" ""
	wait "$RUN_PID"
	same "$(<a.site/last.txt)" 2
	grep -q silence=7200 spool/mail/sites/a
}

@test "a task is stored before it is acknowledged, and a kill neither loses nor repeats work" {
	serve
	echo "$HANG" >a.hook
	sites a
	start_training --sites a --rounds 1
	eventually test -s a.pid
	eventually server_shows "run=fedavg state=open letters=0"
	end "$RUN_PID"
	end "${SITE_PID[a]}"
	eventually is_gone "$(<a.pid)"
	rm a.hook
	once a
	# The server loses the result too.
	end "$FL_SERVER_PID"
	rm -r spool
	serve
	sites a
	train --sites a --rounds 1
	same "$(xargs <a.calls) $(<out/last.txt)" "train 1 train 1 1"
}

@test "a server that restarts without its spool costs time only" {
	serve
	echo 'until [ -e go ]; do sleep 0.01; done' >b.hook
	sites a b
	once c
	start_training --workflow cyclic --sites a,b,c --rounds 2
	touch go
	eventually has_orders c
	end "$FL_SERVER_PID"
	rm -r spool
	serve
	site c
	wait "$RUN_PID"
	same "$(<out/last.txt) $(xargs <b.calls)" "222 train 1 train 2"
}

@test "a busy site refuses another run's task, and with --preempt aborts the first" {
	serve
	echo "[ -e \$FL_ID.pid ] || { $HANG; }" | tee a.hook >b.hook
	site a
	site b --preempt
	start_training --run slow --sites a,b --rounds 1
	eventually test -s a.pid -a -s b.pid
	run_command --run quick -s quick.state --sites a,b --quorum 1 --rounds 1 --model first.txt --out quick
	run -0 "${RUN[@]}"
	matches "$output" "*a failed to train: busy with the run slow"
	same "$(<quick/last.txt)" 10
	is_gone "$(<b.pid)"
	eventually grep -q "b failed to train: preempted by the run quick" run.err
}

@test "a trainer that fails, hangs or misbehaves at a site is recorded with its reason" {
	serve
	echo 'exit 3' >fails.hook
	echo "$HANG" >hangs.hook
	echo 'cp "$FL_MODEL" "$FL_OUTPUT"; exit' >mute.hook
	echo 'echo 1 2 >"$FL_OUTPUT"; echo samples=1; exit' >wrong.hook
	echo 'echo nan >"$FL_OUTPUT"; echo samples=1; exit' >nan.hook
	site hangs --time-limit 200ms
	sites a fails mute wrong nan
	train --workflow swarm --sites a,fails,hangs,mute,wrong,nan --min 6 --quorum 1 --rounds 1
	same "$(<out/last.txt)" 1
	grep -q 'id=fails status=failed.*reason=.* 3' fl.state
	grep -q 'id=hangs status=failed.*reason=.*0.2s' fl.state
	grep -q 'id=mute status=failed.*reason=.*report' fl.state
	grep -q 'id=wrong status=failed.*reason=.*shape' fl.state
	grep -qi 'id=nan status=failed.*reason=.*nan' fl.state
	same "$(<fails.err)" "fl-site: swarm: round 1: the trainer exited with status 3; see fails.site/logs/fails.log"
}

@test "a straggler is aborted when its round closes, and trains in the next" {
	serve
	echo "[ \$FL_ROUND != 1 ] || { $HANG; }" >b.hook
	echo 'until [ -s b.pid ]; do sleep 0.01; done' >a.hook
	sites a b
	train --sites a,b --fastest 1 --rounds 1
	same "$(outcomes 1)" "a=ok b=late"
	eventually is_gone "$(<b.pid)"
	train --sites a,b --rounds 2
	same "$(outcomes 2)" "a=ok b=ok"
}

# doom ID: start a site whose first task hangs, so that `strike ID` can kill it in mid-task.
doom() {
	echo "$HANG" >"$1.hook"
	site "$1"
}

strike() {
	eventually test -s "$1.pid"
	end "${SITE_PID[$1]}"
	falls_silent "$1"
}

@test "a starter that is gone costs its own contribution, and catches up when it returns" {
	serve
	sites b c
	doom a
	start_training --workflow cyclic --sites a,b,c --start a --min 3 --quorum 2 --rounds 1
	strike a
	wait "$RUN_PID"
	same "$(<out/last.txt) $(outcomes 1)" "110 a=failed b=ok c=ok"
	grep -q 'id=a status=failed.*reason="the site is offline"' fl.state
	rm a.hook
	once a
	same "$(<a.site/last.txt) $(<a.calls)" "110 train 1"
	eventually is_empty spool/mail/items
	sites a
	train --workflow cyclic --sites a,b,c --rounds 2
	same "$(<out/last.txt)" 221
}

@test "the cyclic model outlives the site that made it, and the site that holds it" {
	issue a b c
	serve
	site a
	doom b
	sites c
	start_training --private --workflow cyclic --sites a,b,c --min 3 --quorum 1 --rounds 1
	eventually test -s b.pid
	end "${SITE_PID[a]}"
	falls_silent a
	strike b
	wait "$RUN_PID"
	same "$(<out/last.txt) $(outcomes 1)" "101 a=ok b=failed c=ok"
}

@test "a swarm's aggregator that is gone is replaced, and no update is lost" {
	serve
	sites a b
	falls_silent c
	falls_silent d
	train --workflow swarm --sites a,b --aggregators c,d,a --seed 1 --rounds 6 2>run.err
	same "$(<out/last.txt)" 33
	grep -q "[cd] failed to reduce: the site is offline" run.err
	grep -q 'name="aggregator swarm".* id=[cd] .*the site is offline' fl.state
}

@test "with --start and no --out, only the result sites get last and best" {
	serve
	echo 1000 >own.txt
	site a --model own.txt
	sites b c
	run_command --workflow swarm --sites a,b,c --start a --best min --results-to b
	"${RUN[@]}" --rounds 1
	"${RUN[@]}" --rounds 2
	same "$(<b.site/last.txt) $(<b.site/best.txt)" "1074 1000"
	same "$(find . -name 'last.*' -o -path './fl.state*' -name '*.txt' | sort | xargs)" "./b.site/last.txt ./b.site/runs/swarm/last.txt"
}

@test "a transfer to a site goes on from what the site has" {
	serve
	seq 50000 >first.txt
	once a
	start_training --sites a --rounds 1
	eventually has_orders a
	local model label
	model=$(item model=)
	label=$(head -n 1 "$model" | grep -o 'model=[0-9a-f]*')
	head -c 1000 first.txt >"a.site/.fl-site/models/.${label#model=}.in.part"
	# If the site asked for these bytes again, it would refuse the model.
	printf spoilt | dd of="$model" bs=1 seek=$(($(head -n 1 "$model" | wc -c) + 10)) conv=notrunc status=none
	run -0 once a
	same "$output$(<a.calls)" "train 1"
}

@test "a model that is spoilt in the spool is sent again by its maker" {
	serve
	sites a
	once b
	start_training --workflow cyclic --sites a,b --rounds 1
	eventually has_orders b
	sed -i '2s/1/7/' "$(item 'from=a model=')"
	site b
	wait "$RUN_PID"
	same "$(<out/last.txt) $(<a.calls)" "11 train 1"
	grep -q "altered: it does not have its checksum" b.err
}

@test "fl-run has a spoilt update, or a spoilt pass, sent again" {
	serve
	for workflow in fedavg cyclic; do
		once a
		start_training --workflow $workflow --sites a --rounds 1
		eventually has_orders a
		end "$RUN_PID"
		once a
		sed -i '2s/1/7/' "$(item 'from=a model=')"
		site a
		run -0 train --workflow $workflow --sites a --rounds 1
		matches "$output $(<out/last.txt)" "fl-run: a: *altered*; sending again 1"
		end "${SITE_PID[a]}" TERM
		rm -r out
	done
	same "$(xargs <a.calls)" "train 1 train 1"
}

@test "a finished run that is repeated stays ended at the server" {
	serve
	sites a
	train --sites a --rounds 1
	train --sites a --rounds 1
	server_shows "run=fedavg state=ended"
}

@test "a signal stops a run that cannot reach its server" {
	FL_SERVER=./absent.sock start_training --rounds 1 --connect-timeout 1h
	eventually test -d out/.models
	kill -TERM "$RUN_PID"
	ends_with 75 "$RUN_PID"
	same "$(<run.err)" "fl-run: stopped while the server was away"
}

@test "a terminal shows which sites a run waits for" {
	serve
	sites a
	TERM=xterm spawn script -qefc "fl-run --server $FL_SERVER --sites a,b,c --rounds 1 --model first.txt --out out" \
		screen </dev/null >/dev/null
	local pid=$!
	eventually grep -qs "waiting for b, c" screen
	site b
	site c
	wait "$pid"
}

@test "a site clears the models that a kill left, and refuses a newer folder by name" {
	serve
	mkdir a.site
	cp -r "$DATA/formats/site-folder-1" a.site/.fl-site
	sed -i '2,$d' a.site/.fl-site/runs/fedavg
	site a
	eventually is_empty a.site/.fl-site/models
	end "${SITE_PID[a]}" TERM
	sed -i 's/version=1/version=2/' a.site/.fl-site/site
	refuses 65 ".fl-site/site: version 2 of flpipe-site needs a newer flpipe" once a
}

@test "the kit of a server or an admin makes no site" {
	serve_tls
	refuses 77 "hub.kit: the kit of hub has the role server" once hub --server "$TLS"
	refuses 77 "lead.kit: the kit of lead has the role admin" once lead --server "$TLS"
	run -1 server_shows kind=site
}

@test "mistakes are refused in a line" {
	refuses 64 "a trainer must follow --" fl-site --name a
	refuses 64 "./add: not KEY=VALUE" fl-site --name a ./add
	refuses 64 "--name or --kit is needed" fl-site -- ./add
	refuses 64 "--silence: 1ms is not from" fl-site --name a --silence 1ms -- ./add
	refuses 64 "without --kit" fl-site --name a --private -- ./add
	refuses 65 "samples" fl-site --name a samples=many -- ./add
	refuses 65 "not for a site to set" fl-site --name a online=yes -- ./add
	refuses 66 "./missing" fl-site --name a -- ./missing
	refuses 66 "a.pt: No such file" fl-site --name a --model '{id}.pt' -- ./add
	refuses 64 "--time-limit: it must be above 0" fl-site --name a --time-limit 0 -- ./add
	refuses 69 "./fl.sock*no server there" fl-site --name a --connect-timeout 10ms -- ./add
	refuses 64 "the folder is that of a" fl-site --name b --dir a.site -- ./add
	serve
	sites a
	refuses 75 "a.site: another site uses this folder" once a
	refuses 75 "another site named a is connected" once a --dir elsewhere
	kill "${SITE_PID[a]}"
	wait "${SITE_PID[a]}"
}
