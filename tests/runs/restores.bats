#!/usr/bin/env bats
# Runs at sites after the coordinator, the spool or a site has gone back to an older copy.
# shellcheck disable=SC2016 # The hooks expand their own variables.
load ../common/helpers
load ../common/sites

HOLD='[ "$FL_ROUND" != "$(cat "$FL_ID.holds" 2>/dev/null)" ] || { touch held; exec sleep 600; }'

back_up() { mkdir backup && cp -a fl.state out backup; }
restore() { rm -rf fl.state* out held ./*.holds && cp -a backup/* .; }

# after_restore WANTED OPTION...: sites add 1 before the restore and 100 after it. They hold results
# from before it, whose names the restored run gives again.
after_restore() {
	echo 1 >step
	echo "$HOLD"'; set -- "$(cat step)"' | tee a.hook >b.hook
	echo 5 >a.holds
	serve
	sites a b
	train --sites a,b --rounds 2 "${@:2}"
	back_up
	start_training --sites a,b --rounds 5 "${@:2}"
	eventually test -e held
	end "$RUN_PID" TERM
	restore
	echo 100 >step
	train --sites a,b --rounds 5 "${@:2}"
	same "$(<out/last.txt)" "$1"
}

@test "no result from before a restore counts in fedavg" { after_restore 302 -k 1 --set policy=round-robin; }
@test "no result from before a restore counts in cyclic" { after_restore 604 --workflow cyclic; }
@test "no result from before a restore counts in swarm" { after_restore 302 --workflow swarm -k 1 --set policy=round-robin; }

@test "a result in the spool, and a task under way, count only for the model that they were given" {
	echo "$HOLD" >a.hook
	echo 'set -- "$(cat step)"' >c.hook
	echo 1 >step
	serve
	sites a c
	once b
	train --sites c --rounds 1
	back_up
	train --sites c --rounds 2
	echo 3 >a.holds
	start_training --sites a,b --rounds 3
	eventually test -e held
	eventually has_orders b
	end "$RUN_PID"
	once b

	# Another server takes the restored run to round 3, so that a and b hear nothing of it.
	restore
	echo 100 >step
	local first=$FL_SERVER
	FL_SERVER=./other.sock
	spawn fl-serve -q --listen $FL_SERVER
	site c --dir other.site
	train --sites c --rounds 2
	FL_SERVER=$first
	site b
	train --sites a,b --rounds 3
	same "$(<out/last.txt) $(xargs <b.calls)" "106.5 train 3 train 3"
}

@test "a site whose folder was restored is given its task again" {
	echo "$HOLD" >a.hook
	echo 1 >a.holds
	serve
	sites a
	cp -a a.site older
	start_training --sites a --rounds 1
	eventually test -e held
	eventually server_shows "run=fedavg state=open letters=0"
	end "${SITE_PID[a]}"
	rm -r a.site a.holds
	mv older a.site
	site a
	wait "$RUN_PID"
	same "$(<out/last.txt)" 1
}

@test "a site whose kept state is older than the run's is refused by name, and can start afresh" {
	echo 'cat "$FL_KEPT/n" >>saw 2>/dev/null; echo "$FL_ROUND" >"$FL_KEEP/n"' >a.hook
	serve
	sites a
	train --sites a --rounds 1
	cp -a a.site/kept older
	train --sites a --rounds 2
	rm -r a.site/kept
	mv older a.site/kept
	run -75 train --sites a --rounds 3
	matches "$output" "*a.site/kept/fedavg-*/a: the kept state of round 2 is missing; restore it, or * empty folder 2 in it*"
	mkdir "$(echo a.site/kept/*/a)/2"
	train --sites a --rounds 4
	same "$(xargs <saw)" "1 3"
}

# lose_update WORKFLOW: a trains, and then both its folder and the spool lose what it made.
lose_update() {
	echo "$HOLD" >b.hook
	echo 1 >b.holds
	serve
	sites a b
	start_training --sites a,b --rounds 1 --workflow "$1"
	eventually grep -q "id=a status=ok" fl.state
	eventually test -e held
	for pid in "$RUN_PID" "${SITE_PID[@]}" "$FL_SERVER_PID"; do end "$pid"; done
	rm -r spool ./?.site b.holds
	serve
	sites a b
	run -0 train --sites a,b --rounds 1 --workflow "$1" --quorum 1
	matches "$output" "*the server has lost the model *, and a cannot send it again*"
	same "$(xargs <a.calls) $(<out/last.txt)" "train 1 train 1 $2"
}

@test "a swarm's update that nobody has any more is trained again" { lose_update swarm 5.5; }
@test "so is a model of a cyclic pass" { lose_update cyclic 11; }

@test "a lower --rounds ends the run at the server, and a repeat adds nothing to the state" {
	echo '[ "$FL_ROUND" != 2 ] || exit 1' >b.hook
	serve
	sites a b
	run -75 train --sites a,b --rounds 2
	train --sites a,b --rounds 1
	server_shows "run=fedavg state=ended"
	cp fl.state before
	train --sites a,b --rounds 1
	cmp fl.state before
}

@test "a site that cannot keep the result makes the run ask for a repeat" {
	serve
	sites a
	mkdir a.site/last.txt
	run -75 train --sites a --rounds 1
	matches "${lines[-1]}" "*its rounds are done, but a could not keep the result*"
	rmdir a.site/last.txt
	train --sites a --rounds 1
	same "$(<a.site/last.txt) $(xargs <a.calls)" "1 train 1"
}
