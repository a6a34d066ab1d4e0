#!/usr/bin/env bats
# Servers, coordinators and sites are upgraded one by one, so each must work with the other version.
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

@test "a run with parameters names an old site before anyone trains, and goes on without it" {
	start_server new
	start_sites new old new
	plan fedavg --param lr=1
	refuses 64 "--param: the fl-site of b, or the server, is too old" "${RUN[@]}"
	same "$(find . -name '?.calls')" ""
	FL_SERVER=$HUB train --sites a,c --rounds 1 --param lr=1
	same "$(<out/last.txt)" 50.5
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
