#!/usr/bin/env bats
# Servers, coordinators and sites are upgraded one by one, so each must work with the other version.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load federation
load ../common/layers

# federate SERVER COORDINATOR A B C [OPTION]...: every workflow, with these versions.
federate() {
	local workflow
	start_server "$1"
	start_sites "$3" "$4" "$5"
	for workflow in "${!OPTIONS_OF[@]}"; do ends_calmly "$2" "$workflow" "${@:6}"; done
	same "$(cat ./?.err)" ""
}

# federate_privately SERVER COORDINATOR A B C: over TLS, with kits of the coordinator's version.
federate_privately() {
	make_kits "$2"
	federate "$@" --private
	rm -r out fl.state
	ends_calmly "$2" fedavg # TLS alone.
}

@test "old sites work for a new server and coordinator" { federate new new old old old; }
@test "new sites work for an old server and coordinator" { federate old old new new new; }
@test "mixed sites work for an old server and a new coordinator" { federate old new old new old; }
@test "mixed sites work for a new server and an old coordinator" { federate new old new old new; }

@test "in private, old sites work for a new server and coordinator" {
	federate_privately new new old old old
}

@test "in private, new sites work for an old server and coordinator" {
	federate_privately old old new new new
}

@test "in private, mixed sites work for an old server and a new coordinator" {
	federate_privately old new old new old
}

@test "in private, mixed sites work for a new server and an old coordinator" {
	federate_privately new old new old new
}

@test "under --compress, a site of the release gets and sends plain files, also through an old server" {
	make-model first.npy :F32:4096
	for id in a b c; do echo 'cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1; exit' >$id.hook; done
	for version in new old; do
		start_server $version
		start_sites new old new
		FIRST=first.npy FL_SERVER=$HUB train --sites a,b,c --rounds 2 --compress 2 --run $version --out $version
		fl-model diff first.npy $version/last.npy
		cmp $version/last.npy b.site/last.npy
		for pid in "${SITE_PID[@]}" "$FL_SERVER_PID"; do end "$pid" TERM; done
	done
	grep -q 'site=a direction=stored model=[0-9a-f]*\.pack ' serve.log
	exits 1 grep 'site=b .*\(\.pack\|~\)' serve.log
}

@test "large updates reach a new coordinator through an old server, and an old one through a new" {
	make-model first.npy :F32:1100000
	for id in a b c; do echo 'make-model --seed $1 "$FL_OUTPUT" :F32:1100000; echo samples=1; exit' >$id.hook; done
	for pair in "old new" "new old"; do
		start_server "${pair% *}"
		start_sites new old new
		FIRST=first.npy FL_SERVER=$HUB with "${pair#* }" train --sites a,b,c --rounds 1 -s "$pair.state" --out "$pair"
		for pid in "${SITE_PID[@]}" "$FL_SERVER_PID"; do end "$pid" TERM; done
	done
	cmp "old new/last.npy" "new old/last.npy"
}

@test "a run with parameters names an old site before anyone trains, and goes on without it" {
	start_server new
	start_sites new old new
	plan fedavg --param lr=1
	refuses 64 "--param: the fl-site of b, or the server, is too old" "${RUN[@]}"
	same "$(find . -name '?.calls')" ""
	FL_SERVER=$HUB train --sites a,c --rounds 1 --param lr=1
	same "$(<out/last.txt)" 50.5
}

@test "--except and --op lora name a site of the release before it trains, since it would send all" {
	make-model first.safetensors q.lora_A:F32:1x2 q.lora_B:F32:2x1 head:F32:1
	start_server new
	start_sites new old new
	for option in "--except head" "--op lora"; do
		# shellcheck disable=SC2086 # It is two words.
		refuses 64 "${option% head}: the fl-site of b, or the server, is too old" fl-run --server "$HUB" \
			--sites a,b,c --rounds 1 --model first.safetensors --out "out$option" -s "state$option" $option
	done
	same "$(find . -name '?.calls')" ""
}

@test "fedbuff, --unattended and --task-time name a site of the release before anyone trains" {
	start_server new
	start_sites new old new
	set -- fl-run --server "$HUB" --sites a,b,c --rounds 1 --model first.txt --out out
	refuses 64 "--workflow fedbuff: the fl-site of b, or the server, is too old" "$@" --workflow fedbuff
	refuses 64 "--unattended: the fl-site of b, or the server, is too old" "$@" --workflow swarm --unattended
	refuses 64 "--task-time: the fl-site of b, or the server, is too old" "$@" --task-time 1
	same "$(find . -name '?.calls')" ""
}

@test "a secure run names a site of the release, and a budget's run works with it" {
	make_kits new
	start_server new
	start_sites new old new
	FL_SERVER=$HUB refuses 64 "--secure: the fl-site of b, or the server, is too old" train --sites a,b,c --rounds 1 --secure
	same "$(find . -name '?.calls')" ""
	FL_SERVER=$HUB train --sites a,b,c --rounds 1 --clip 1 --epsilon 1 --delta 1e-5 --ledger ledger
	same "$(outcomes 1)" "a=ok b=ok c=ok"
	with old refuses 65 "began with the rule" fl-run --server "$HUB" --kit lead.kit --model first.txt --out out --rounds 2 --clip 1
}

@test "a signed run names a site of the release, and the release reads its state but cannot go on" {
	make_kits new
	start_server new
	start_sites new old new
	FL_SERVER=$HUB refuses 64 "--sign: the fl-site of b, or the server, is too old" train --sites a,b,c --rounds 1 --sign
	FL_SERVER=$HUB train --sites a,c --results-to a,b --rounds 1 --sign
	cmp out/last.txt b.site/last.txt
	with old fl-status --check
	with old refuses 65 "began with the rule" fl-run --server "$HUB" --kit lead.kit --model first.txt --out out --rounds 2
}

@test "a site's consent holds at the release's server, and the release's coordinator hears why" {
	make_kits new
	start_server old
	site a --server "$HUB" --allow-admins lead
	FL_SERVER=$HUB run -75 with old train --run old --sites a --rounds 1
	matches "$output" "*a failed to train: *no admin signed the orders*"
	[[ ! -e a.calls ]]
	FL_SERVER=$HUB train --sites a --rounds 1
	same "$(<a.site/runs/fedavg/last.txt)" 1
}

@test "the release's site refuses a folder with parameters by its version" {
	start_server new
	mkdir a.site
	cp -r "$DATA/formats/site-folder-2" a.site/.fl-site
	refuses 65 "version 2 of flpipe-orders needs a newer flpipe" with old once a
}

# keeps_layers SERVER COORDINATOR: b is an old site, and a and c are new ones, of which c writes no
# personal tensors.
keeps_layers() {
	local workflow
	layered .safetensors
	echo c >partial
	mv layered add
	start_server "$1"
	start_sites new old new
	for workflow in fedavg swarm; do
		local options=()
		[[ $workflow != swarm ]] || options=(--aggregators b)
		with "$2" fl-run --server "$HUB" --workflow "$workflow" "${options[@]}" --sites a,b,c \
			--rounds 2 --only body --model first.safetensors --out out
		has_body out/last.safetensors 37
	done
}

@test "an old coordinator can reduce what new sites send under --only" { keeps_layers old old; }
@test "so can an old site, under a new coordinator" { keeps_layers new new; }

# shares_a_ca FIRST SECOND: the second version takes over the first one's CA. The server and a
# new site stay with the first.
shares_a_ca() {
	make_kits "$1"
	with "$1" fl-keys revoke ca a
	with "$1" fl-keys request d -o d.kit >d.request
	with "$2" fl-keys sign ca d.request >d.reply
	with "$1" fl-keys accept d.kit d.reply
	with "$2" fl-keys revoke ca b
	with "$1" fl-keys list ca >first.list
	with "$2" fl-keys list ca >second.list
	diff first.list second.list
	start_server "$1"
	with "$1" once d --server "$HUB"
	with "$2" once c --server "$HUB"
	refuses 77 "the kit of a was revoked" with "$2" once a --server "$HUB"
	refuses 77 "the kit of b was revoked" with "$2" once b --server "$HUB"
}

@test "today's fl-keys signs and revokes with the release's CA" { shares_a_ca old new; }
@test "the release's fl-keys signs and revokes with today's CA" { shares_a_ca new old; }

@test "folders with side files pass between old and new sites, under either coordinator" {
	make-model first/ w:F32:2=1
	echo '{}' >first/config.json
	cat >add <<-'END'
		#!/bin/sh
		cp -r "$FL_MODEL/." "$FL_OUTPUT" && echo "$FL_ID" >>"$FL_OUTPUT/config.json"
		fl-allreduce --op sum "$FL_MODEL" first -o sum.$FL_ID.safetensors
		mv sum.$FL_ID.safetensors "$FL_OUTPUT/model.safetensors" && echo samples=1
	END
	start_server new
	start_sites new old new
	for version in old new; do
		for workflow in fedavg cyclic swarm; do
			with $version fl-run --server "$HUB" --workflow $workflow --run $version-$workflow --sites a,b,c \
				--rounds 2 --model first --out $version-$workflow
		done
	done
	for workflow in fedavg cyclic swarm; do cmp {old,new}-$workflow/last/model.safetensors; done
	same "$(xargs <new-cyclic/last/config.json)" "{} a b c a b c"
}

@test "a large private run seals to each site by name while one of them is old" {
	local ids=(s{1..9})
	issue "${ids[@]}"
	serve
	with old site s1
	for id in "${ids[@]:1}"; do site "$id"; done
	run -0 train --private --workflow cyclic --sites "$(IFS=, && echo "${ids[*]}")" --rounds 1
	same "$output$(<s1.site/last.txt)" 0
	[[ ! -e out/.models/cyclic/keys ]]
}

@test "the release's server and site keep today's out of their folders, and the other way round" {
	for versions in "old new" "new old"; do
		with "${versions% *}" serve
		with "${versions% *}" sites a
		refuses 75 "another server uses this spool" with "${versions#* }" fl-serve --listen ./b.sock --spool spool
		refuses 75 "another site uses this folder" with "${versions#* }" once a
		end "${SITE_PID[a]}" TERM
		end "$FL_SERVER_PID" TERM
	done
}

@test "the release reads a state that was erased from, and refuses a compacted one by name" {
	with old fl-run --sites a,b --rounds 3 --model first.txt --out out -- ./add 1
	fl-state erase b >/dev/null
	with old fl-run --sites a --rounds 4 --model first.txt --out out -- ./add 1
	fl-state compact --keep-rounds 1
	refuses 65 "state version 2 needs a newer flpipe" with old fl-status
}

@test "an old site gives a restored run no result from before the restore" {
	echo 1 >step
	# shellcheck disable=SC2016 # The trainer expands it.
	echo 'set -- "$(cat step)"; [ ! -e "fails.$FL_ROUND" ] || exit 1' | tee a.hook >b.hook
	start_server new
	start_sites old old old
	local options=(--sites "a,b" -k 1 --set policy=round-robin)
	train "${options[@]}" --rounds 2
	mkdir backup
	cp -a fl.state out backup
	touch fails.5
	run -75 train "${options[@]}" --rounds 5
	rm -r fl.state* out fails.5
	cp -a backup/* .
	echo 100 >step
	train "${options[@]}" --rounds 5
	same "$(<out/last.txt)" 302
}
