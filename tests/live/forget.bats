#!/usr/bin/env bats
# The server drops unused groups, runs and sites, after --expire or on --forget.
load ../common/helpers
load ../common/sites
load ../common/mail
load ../common/server

# gather GROUP SEQ TEXT
gather() { echo "$3" | fl-allgather --group "$1" --seq "$2" --rank 0 --size 1 -; }
forgot() { grep -qx "time=.* event=forgot $1" serve.log; }
files() { (cd spool && find . -mindepth 2 ! -regex './mail/[a-z]*' | cut -c 3- | sort | xargs); }
has_files() { [[ $(files) == "$1" ]]; }

# Leave an ended run whose last model still waits for site a, which has disconnected.
owe() {
	caller a
	coordinator "$(put model=last x)" "$(put "to=a letter=orders lasting=yes encloses=last" x)" \
		kind=end "await reply"
}

forgets() { eventually fl-serve --forget "$1"; } # The server may not have seen a caller leave yet.

@test "a forgotten group leaves nothing, and its numbers are free for a new job" {
	serve --retain 1
	for seq in 1 2 3; do gather a/b $seq old; done
	gather other 1 kept
	fl-serve --forget group=a/b
	same "$(files)" "groups/other groups/other/1"
	same "$(gather a/b 1 new)" new
	refuses 1 "group a: the server knows none of that name" fl-serve --forget group=a
}

@test "forgetting a site drops what it is owed, and marks it offline" {
	serve -s fl.state
	owe
	forgets site=a
	same "$(files)" mail/runs/r
	same "$(fl-register --list --fields id,online)" "id=a online=no"
	run -1 server_shows kind=site
	fl-serve --forget run=r
	same "$(files)$(fl-status --server "$FL_SERVER")" ""
}

@test "what is in use is not forgotten, and forgetting a paused run ends it at its sites" {
	serve
	echo 'exec sleep 600' >a.hook
	sites a
	start_training --sites a --rounds 1
	spawn fl-allgather --group g --seq 1 --rank 0 --size 2 /dev/null
	eventually server_shows group=g
	eventually test -s a.calls
	refuses 75 "group g: its ranks are in a call" fl-serve --forget group=g
	refuses 75 "run fedavg: its coordinator is connected" fl-serve --forget run=fedavg
	refuses 75 "site a: it is connected" fl-serve --forget site=a
	end "$RUN_PID"
	forgets run=fedavg
	same "$(files)" mail/sites/a
	eventually is_empty a.site/.fl-site/models
}

@test "only an admin may have something forgotten, and only one thing" {
	serve_tls a
	gather g 1 x
	refuses 77 "the kit of a is a site's; forgetting needs an admin's" \
		fl-serve --forget group=g --server "$TLS" --kit a.kit
	fl-serve --forget group=g --server "$TLS" --kit lead.kit
	refuses 64 "is not one of group, run, site" fl-serve --forget rank=1
	refuses 64 "g is not group=NAME" fl-serve --forget g
	refuses 64 "give only one" fl-serve --forget group=g --forget run=r
	refuses 64 "takes no server's options" fl-serve --forget group=g --spool spool
	refuses 64 "a server has --listen" fl-serve --server ./other.sock
	refuses 69 "other.sock" fl-serve --forget group=g --server ./other.sock --connect-timeout 0
	run -65 mail-probe <<<$'kind=forget wire=1 run=r site=a\nawait forgot'
	matches "$output" "*one of group=, run= and site= is needed"
}

@test "groups, runs and sites expire, but mail waits for a site that is online" {
	serve
	owe
	gather old 1 x
	gather recent 1 x
	end "$FL_SERVER_PID" TERM
	touch -d tomorrow spool/groups/recent
	mkdir spool/groups/empty spool/mail/parts/0000000000000009
	serve --expire 100ms
	eventually has_files "groups/recent groups/recent/1 mail/items/1 mail/items/2 mail/runs/r mail/sites/a"
	gather later 1 x
	eventually forgot group=later
	server_shows "run=r state=ended letters=1 models=1"
	falls_silent a
	eventually has_files "groups/recent groups/recent/1"
	forgot run=r
	forgot site=a
}

@test "a run that has expired is taken up again" {
	serve --expire 100ms
	# shellcheck disable=SC2016 # The trainer expands it.
	echo 'until [ "$FL_ROUND" = 1 ] || [ -e go ]; do sleep 0.02; done' >a.hook
	sites a
	start_training --sites a --rounds 2
	eventually grep -qs 'train 2' a.calls
	end "$RUN_PID"
	eventually forgot run=fedavg
	touch go
	train --sites a --rounds 2
	same "$(<out/last.txt)" 2
}

@test "of a site's broken uploads only the last is kept, and none outlasts the run" {
	serve
	coordinator
	for name in one two three; do
		caller a "kind=put $R model=$name $(about 0123456789)" "await send" $'kind=data\t01'
	done
	only_last() { [[ $(cat spool/mail/parts/*/* | grep -o 'model=[a-z]*') == model=three ]]; }
	eventually only_last
	coordinator "kind=end keep=yes" "await reply"
	is_empty spool/mail/parts
}
