#!/usr/bin/env bats
# Models of 4 MiB and more, whose updates are fetched in the background, or linked from the spool.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/secure

# use_large EXTENSION: each site's update is a fixed model of its own.
use_large() {
	local id
	make-model "first.$1" w:F32:1100000=0
	for id in a b; do
		make-model "$id.$1" "w:F32:1100000=$((16#$id)),1,2"
		echo "cp $id.$1"' "$FL_OUTPUT"; echo samples=1; exit' >"$id.hook"
	done
	fl-allreduce --no-sync "a.$1" "b.$1" -o "mean.$1"
	FIRST=first.$1 PLAN=(--sites "a,b" --rounds 1 --deliver none)
}

linked() { find out/.models -type f -links 2 | wc -l; }

begin() {
	serve
	once a
	once b
	start_training "${PLAN[@]}" "$@"
}

# Start a run, and pause it while the server gets a's update.
hold_update() {
	begin "$@"
	tick b
	eventually has_orders a
	kill -STOP "$RUN_PID"
	once a
}

# Start a run, and stop once the coordinator has a's update.
take_first_update() {
	begin "$@"
	tick a
	eventually grep -qs '^@=report.* id=a ' fl.state
}

# stall_fetches IDS OPTION...: have these sites send their updates to a run whose first connection
# works, but whose further ones are never answered. The run is paused meanwhile.
stall_fetches() {
	local id relay
	make-model first.npz w:F32:1100000=0
	serve
	spawn relay ./link.sock "$FL_SERVER" >moved
	relay=$!
	for id in ${1//,/ }; do
		make-model "$id.npz" "w:F32:1100000=$((16#$id))"
		echo "cp $id.npz"' "$FL_OUTPUT"; echo samples=1; exit' >"$id.hook"
		once "$id"
	done
	eventually test -s moved
	BEGAN=$(milliseconds)
	FL_SERVER=./link.sock FIRST=first.npz start_training --sites "$1" --rounds 1 "${@:2}"
	eventually has_orders "$id"
	kill -STOP "$RUN_PID" "$relay"
	for id in ${1//,/ }; do once "$id"; done
	kill -CONT "$RUN_PID"
}

milliseconds() { date +%s%3N; }
has_sockets() { (($(find "/proc/$RUN_PID/fd" -lname 'socket:*' | wc -l) >= $1)); }

@test "beside the spool, an update is linked to the server's file, and never to the trainer's" {
	use_large npz
	take_first_update
	same "$(linked) $(find spool/mail/payloads -type f -links 2 | wc -l) $(find a.site a.npz -type f -links +1)" "1 1 "
	tick b
	ends_with 0 "$RUN_PID"
	cmp mean.npz out/last.npz
	eventually is_empty spool/mail/payloads
}

@test "on another file system, or in private, the update comes as bytes" {
	use_large safetensors
	issue a b
	take_first_update --private
	same "$(linked)" 0
	tick b
	ends_with 0 "$RUN_PID"
	cmp mean.safetensors out/last.safetensors
	needs_namespaces
	sites a b
	run_command "${PLAN[@]}" --model "$FIRST" -s disk/state --run apart --out disk/out
	on_small_disk 64m "${RUN[*]@Q}; cmp mean.safetensors disk/out/last.safetensors"
}

@test "NaN anywhere in a large update is named, although its bytes were only surveyed" {
	use_large safetensors
	hold_update
	good=$(item 'from=a model=')
	cp a.safetensors bad
	printf '\0\0\300\177' | dd of=bad bs=1 seek=$(($(stat -c %s bad) - 400)) conv=notrunc status=none
	old=$(mail-probe --sum <a.safetensors) new=$(mail-probe --sum <bad)
	cp bad "${good/items/payloads}"
	sed -i "s/$old/$new/g" "$good"
	rewrite_item 'from=a letter=1' "s/$old/$new/"
	kill -CONT "$RUN_PID"
	ends_with 75 "$RUN_PID"
	matches "$(<run.err)" "*element 1099900 is NaN*"
}

@test "an update that changes on the disk after its check does not reach the result" {
	use_large safetensors
	take_first_update
	printf '\1' | dd of="$(find out/.models -type f -links 2)" bs=1 seek=3000000 conv=notrunc status=none
	sites a b
	ends_with 0 "$RUN_PID"
	matches "$(<run.err)" "*is missing or damaged; getting it anew*"
	cmp mean.safetensors out/last.safetensors
}

@test "an update whose header is damaged in the spool is not blamed on its site" {
	use_large safetensors
	hold_update --quorum 1
	file=$(item 'from=a model=')
	printf X | dd of="${file/items/payloads}" bs=1 seek=8 conv=notrunc status=none
	kill -CONT "$RUN_PID"
	sites a b
	ends_with 0 "$RUN_PID"
	cmp mean.safetensors out/last.safetensors
}

@test "a --reduce hook gets no links to the spool" {
	use_large npz
	serve
	sites a b
	train "${PLAN[@]}" --reduce 'stat -c %h $(sed "s/.* model=\([^ ]*\).*/\1/") >links; cp mean.npz "$FL_OUTPUT"'
	same "$(xargs <links)" "1 1"
}

@test "folders with the same weights and other side files are fetched without trouble" {
	make-model first/ w:F32:1100000=0
	echo '{}' >first/config.json
	for id in a b c; do
		echo 'cp first/* "$FL_OUTPUT"; echo "{\"by\":\"$FL_ID\"}" >"$FL_OUTPUT/config.json"; echo samples=1; exit' >$id.hook
	done
	serve
	for id in a b c; do once $id; done
	FIRST=first start_training --sites a,b,c --rounds 1 --deliver none
	for id in a b c; do eventually has_orders $id; done
	kill -STOP "$RUN_PID"
	for id in a b c; do once $id; done
	kill -CONT "$RUN_PID"
	ends_with 0 "$RUN_PID"
	run -1 grep 'sending again' run.err
}

@test "a fetch gets one second past the deadline, and is then given up" {
	stall_fetches a --deadline 1.5
	ends_with 75 "$RUN_PID"
	matches "$(<run.err)" "*missing at the deadline: a*"
	(($(milliseconds) - BEGAN >= 2500))
}

@test "a stop does not give each fetch a second to end" {
	stall_fetches a,b,c,d
	eventually has_sockets 5
	BEGAN=$(milliseconds)
	kill "$RUN_PID"
	ends_with 75 "$RUN_PID"
	(($(milliseconds) - BEGAN < 3500))
}

@test "a server that is killed keeps a payload that lies apart, and drops one without its item" {
	use_large npz
	hold_update
	end "$FL_SERVER_PID"
	touch spool/mail/payloads/999
	serve
	[[ ! -e spool/mail/payloads/999 ]]
	kill -CONT "$RUN_PID"
	ends_with 0 "$RUN_PID"
	cmp mean.npz out/last.npz
	same "$(cat a.calls b.calls | xargs)" "train 1 train 1"
}

@test "a site fetches its input again if a power cut has damaged it" {
	echo '[ -e again ] || exec sleep 100' >a.hook
	serve
	site a
	start_training --sites a --rounds 1
	eventually test -s a.calls
	end "${SITE_PID[a]}"
	echo 7 | tee a.site/.fl-site/models/*.txt
	touch again
	site a
	ends_with 0 "$RUN_PID"
	same "$(<out/last.txt)" 1
}

@test "fl-site --once checks its models only when it has work" {
	PLAN=(--sites "a,b" --deliver none)
	begin --rounds 2
	tick a
	eventually grep -qs '^@=report.* id=a ' fl.state
	once a
	input=$(grep -lx 0 a.site/.fl-site/models/*.txt)
	echo 7 >"$input"
	once a
	same "$(<"$input")" 7
	# The other update makes the mean 0, so round 2 has the same input.
	echo 'set -- -1' >b.hook
	tick b
	tick a
	tick b
	ends_with 0 "$RUN_PID"
	same "$(<out/last.txt)" 0
}

@test "a spool with a payload that lies apart, of version 2, is served" {
	cp -r "$DATA/formats/apart-2" spool
	serve
	printf '%s\n' "kind=mailbox wire=1 run=r token=0000000000000007" "await open" \
		"kind=get run=r token=0000000000000007 from=a model=m" "await data" | mail-probe >heard
	same "$(tail -n 1 heard)" $'kind=data bytes=7\tpayload'
}
