#!/usr/bin/env bats
# examples/cron: its scripts under dash, in the bare environment that cron gives.
load ../common/helpers
load ../common/cron

setup() {
	enter_scratch
	enter_cron_home
	SETTINGS=(ROUNDS=1 COHORT=3 QUORUM=2)
}

hub() { as_cron "${SETTINGS[@]}" "$@" dash hub-tick; }
site() { as_cron dash site-tick "$1"; }

# quietly COMMAND...: COMMAND must succeed and print nothing, since cron would mail any output.
quietly() {
	run -0 "$@"
	same "$output" ""
}

# Open the first round, whose sites become A, B and C.
open_round() {
	quietly hub
	{ read -r A; read -r B; read -r C; } <cohort
}

# train_to ROUND: tick until that round has its model, for at most as many turns as there are rounds.
train_to() {
	local id
	for _ in $(seq "$1"); do
		hub ROUNDS="$1" >>mail
		while read -r id; do site "$id"; done <cohort
	done
	hub ROUNDS="$1" >>mail
	[[ -e models/$1.safetensors ]]
}

# upkeep WORDS [SED]: run the command in the README's row that starts with WORDS, as SED changes it.
upkeep() {
	local command
	# shellcheck disable=SC2016 # The backquotes are Markdown's.
	command=$(sed -n "s/^| $1"'.* | `\(.*\)` |$/\1/p' "$ROOT/examples/cron/README.md" | sed "${2-}")
	[[ -n $command ]]
	flock hub.lock dash -c "$command"
}

@test "the crontab trains the digits with ticks that overlap, as the plain demo does" {
	sed -i 's/^ROUNDS=.*/ROUNDS=3/' crontab
	for _ in {1..60}; do
		[[ ! -e models/3.safetensors ]] || break
		cron_minute crontab >>mail 2>&1 &
		local other=$!
		cron_minute crontab >>mail 2>&1
		wait "$other"
	done
	same "$(cut -d ' ' -f 1-3 mail)" "$(printf 'round=%d ok=10 missing=0\n' 1 2 3)"
	quietly cron_minute crontab

	mkdir ../plain
	cd ../plain
	cp ../digits/train .
	"$ROOT/examples/digits/run" 0
	fl-select --set seed=1
	"$ROOT/examples/digits/run" 3
	diff -r models ../digits/models
}

@test "a tick that waits prints nothing, sends nothing again, and notes whom it waits for" {
	open_round
	quietly site "$A"
	touch -d 2001-01-01 outbox/*/* inbox/*/*
	quietly site "$A"
	quietly hub
	same "$(find outbox inbox -type f -newermt 2002-01-01)" ""
	matches "$(<waiting)" "fl-feedback: round 1: *s left until the deadline; missing: $B, $C"
}

@test "a tick leaves at once while another is at work" {
	quietly flock hub.lock dash hub-tick
	[[ ! -e outbox ]]
	open_round
	quietly flock "site-$A.lock" dash site-tick "$A"
	[[ ! -e inbox ]]
}

@test "a tick that is killed after any of its commands loses nothing" {
	open_round
	mkdir killers
	for name in fl-{select,broadcast,model,feedback,allreduce}; do
		cat >"killers/$name" <<-END
			#!/bin/sh
			"$FL_BUILD/bin/$name" "\$@" || exit
			echo >>calls
			[ \$(wc -l <calls) -lt \$KILL_AT ] || kill -KILL 0
		END
	done
	chmod +x killers/*
	# A killed tick's children hold its lock until the last has died, which may be after the shell.
	kill_at() {
		rm -f calls
		run ! as_cron "${SETTINGS[@]}" KILL_AT="$1" PATH="$PWD/killers:$FL_BUILD/bin:/usr/bin:/bin" \
			setsid -w dash "${@:2}"
		flock hub.lock flock "site-$A.lock" true
	}

	kill_at 2 site-tick "$A"
	for id in "$A" "$B" "$C"; do site "$id"; done
	cp -r . ../undisturbed
	for step in {1..10}; do
		kill_at "$step" hub-tick
		[[ ! -e models/1.safetensors ]]
	done
	matches "$(hub)" "round=1 ok=3 missing=0 *"
	(cd ../undisturbed && hub)
	cmp {.,../undisturbed}/models/1.safetensors
}

@test "a half-copied upload counts only once it is whole" {
	open_round
	for id in "$A" "$B" "$C"; do site "$id"; done
	mv "inbox/$C" sent
	mkdir "inbox/$C"
	is_missing() { quietly hub; matches "$(<waiting)" "*missing: $C"; }

	cp sent/1.report "inbox/$C"
	is_missing
	head -c 1000 sent/1.safetensors >"inbox/$C/1.safetensors"
	is_missing
	truncate --reference sent/1.safetensors "inbox/$C/1.safetensors" # Its length, not its bytes.
	is_missing
	cp sent/1.safetensors "inbox/$C"
	head -c -5 sent/1.report >"inbox/$C/1.report"
	is_missing
	cp sent/1.report "inbox/$C"
	matches "$(hub)" "round=1 ok=3 missing=0 *"
}

@test "a site waits for a half-copied download" {
	open_round
	truncate -s 1000 "outbox/$A/1.safetensors"
	quietly site "$A"
	[[ ! -e inbox ]]
}

@test "past the deadline, a quorum goes on without the site that missed it" {
	open_round
	site "$A"
	quietly hub DEADLINE=0
	matches "$(<waiting)" "*1 ok of the 2 needed*"
	site "$B"
	quietly hub
	matches "$(hub DEADLINE=0)" "round=1 ok=2 missing=1 *"
	cat inbox/*/1.report | fl-allreduce --from - | cmp - models/1.safetensors
	quietly site "$C"
	[[ ! -e inbox/$C ]]
}

@test "a site's bad report is mailed, and holds up nobody" {
	open_round
	for id in "$A" "$B" "$C"; do site "$id"; done
	sed -i 's/samples=[0-9]*/samples=many/' "inbox/$A/1.report"
	run -0 hub DEADLINE=0
	matches "${lines[0]}" "fl-feedback: inbox/$A/1.report:1: samples: *"
	matches "${lines[1]}" "round=1 ok=2 missing=1 *"
}

@test "a real fault is mailed" {
	echo nonsense >fl.state
	run -1 hub
	matches "$output" "fl-status: *fl.state*"
}

@test "a quorum that no cohort can meet is refused" {
	run -1 hub QUORUM=4
	same "$output" "hub-tick: QUORUM is 4, but COHORT is only 3"
}

@test "rounds go on when old models are pruned and the state is compacted" {
	train_to 2
	upkeep Prune s/19/1/
	fl-state compact --keep-rounds 1
	train_to 3
	same "$(echo models/*)" "models/2.safetensors models/3.safetensors"
	same "$(cut -d ' ' -f 1-2 mail)" "$(printf 'round=%d ok=3\n' 1 2 3)"
}

@test "an undo to a pruned round names the missing model, and moves none" {
	train_to 2
	upkeep Prune s/19/1/
	upkeep Undo s/20/1/
	run -1 hub ROUNDS=2
	matches "$output" "hub-tick: models/1.safetensors is missing; restore it, *"
	[[ -e models/2.safetensors ]]
}

@test "a restored backup goes on from its open round, to the same models" {
	open_round
	site "$A"
	quietly hub
	upkeep "Back up"
	train_to 2
	cp models/2.safetensors wanted
	rm -r inbox
	upkeep Restore
	train_to 2
	same "$(fl-status --rounds --fields round,ok)" "$(printf 'round=%d ok=3\n' 1 2)"
	cmp wanted models/2.safetensors
}

@test "undone rounds are done again, and no upload that was made of an undone model counts" {
	cp -r . ../without
	train_to 1
	hub ROUNDS=2
	read -r A <cohort
	train_to 3
	upkeep Undo s/20/1/
	upkeep Erase "s/c7/$A/g"
	train_to 3
	run -1 cmp -s {undone,models}/3.safetensors

	cd ../without
	train_to 1
	upkeep Erase "s/c7/$A/g"
	train_to 3
	diff -r models ../digits/models
}

@test "a round goes on without a site that is erased" {
	open_round
	site "$A"
	quietly hub
	upkeep Erase "s/c7/$A/g"
	train_to 1
	matches "$(<mail)" "round=1 ok=2 missing=0 *"
}

@test "a round that erasures leave without a quorum hands its model on" {
	open_round
	fl-state erase "$A" "$B"
	run -0 hub ROUNDS=2
	matches "$output" "round 1 changes nothing, *"
	xargs fl-state erase <cohort
	train_to 3
	fl-model diff models/{0,2}.safetensors
	matches "$(tail -n 1 mail)" "round=3 ok=3 missing=0 *"
}
