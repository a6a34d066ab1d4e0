#!/usr/bin/env bats
# What a server makes of the files that it finds in its spool.
load ../common/helpers
load ../common/sites
load ../common/mail
load ../common/server

@test "a stored result of version 1 is served, and a newer or damaged one is refused by name" {
	mkdir -p spool/groups/job
	sample=$DATA/formats/result-1
	cp "$sample" spool/groups/job/1
	LC_ALL=C sed '1s/version=1/version=2/' "$sample" >spool/groups/job/2
	LC_ALL=C sed 's/weight=3/weight=4/' "$sample" >spool/groups/job/3
	cp "$sample" spool/groups/job/4
	printf X | dd of=spool/groups/job/4 bs=1 seek=130 conv=notrunc status=none
	head -c 135 "$sample" >spool/groups/job/5
	serve
	export FL_GROUP=job
	fl-allreduce --live --seq 1 --fetch -o got.npz
	make-model wanted.npz b:I64:=4 w:F32:2=4,8
	fl_assert_models got.npz wanted.npz
	refuses 65 'job/2: flpipe-result version 2 is newer' fl-allreduce --live --seq 2 --fetch
	refuses 65 'job/3: damaged' fl-allreduce --live --seq 3 --fetch
	refuses 65 'job/4: damaged' fl-allreduce --live --seq 4 --fetch
	refuses 65 'job/5: damaged' fl-allreduce --live --seq 5 --fetch
}

# spoil FILE STEP FUNCTION: for each STEPth byte, give the function a name, the text cut short
# there, and then the text with that byte changed.
spoil() {
	local LC_ALL=C text at byte
	text=$(od -An -v -tx1 "$1" | tr -d '\n' | sed 's/ /\\x/g')
	for ((at = 0; at < ${#text}; at += 4 * $2)); do
		printf -v byte '\\x%02x' $((0x${text:at+2:2} ^ 1 << at / 4 % 8))
		"$3" $((at / 2)) "${text:0:at}"
		"$3" $((at / 2 + 1)) "${text:0:at}$byte${text:at+4}"
	done
}

@test "a result that is cut or changed anywhere is refused by name, or is still right" {
	mkdir -p spool/groups/job
	# shellcheck disable=SC2317 # spoil calls it.
	store() { printf %b "$2" >"spool/groups/job/$1"; }
	spoil "$DATA/formats/result-1" "${SPOIL_STEP:-11}" store
	cp "$DATA/formats/result-1" spool/groups/job/9999
	serve
	fetch() { fl-allreduce --live --no-sync --group job --seq "$1" --fetch -o "$2"; }
	fetch 9999 right.npz
	for file in spool/groups/job/*; do
		if fetch "${file##*/}" got.npz 2>err; then
			cmp got.npz right.npz
		else
			matches "$? $(<err)" "65 fl-allreduce: *: $file: *"
		fi
	done
}

@test "a file that the server would not have named so is no result" {
	mkdir -p spool/groups/job/3
	for name in job/01 job/+2 job/4.bak job/18446744073709551616 5; do
		cp "$DATA/formats/result-1" "spool/groups/$name"
	done
	serve
	for seq in 1 2 3 4 5 18446744073709551615; do
		refuses 1 "no result yet" fl-allreduce --live --group job --seq $seq --fetch
	done
}

@test "mail that is cut or changed anywhere, or is a stray copy, is set aside by name" {
	cp -r "$DATA/formats/mail-1" spool
	store() { printf %b "$2" >"$file.$1"; }
	for file in spool/mail/{runs/fedavg,sites/a,items/1}; do
		spoil "$file" "${SPOIL_STEP:-5}" store
		cp "$file" "$file.bak"
	done
	find spool -type f -exec grep -qE '^format=flpipe-mail version=0*[2-9]' {} \; -delete
	find spool -name '*.*' -printf '%p\n' | sort >spoilt
	serve
	sed -n 's/.* event=failed message="\([^ ]*\): set aside in mail.damaged: ..*/\1/p' serve.log | sort | diff - spoilt
	find spool/mail/damaged -type f | sed s,damaged/,, | sort | diff - spoilt
	diff -r -x .lock -x damaged -x parts spool "$DATA/formats/mail-1"
}

@test "a site, a run or an item that is cut short in its own place is set aside, and the rest stay" {
	cp -r "$DATA/formats/mail-1" spool
	truncate -s -1 spool/mail/{sites/a,items/2}
	serve
	grep -q 'sites/a: set aside in mail/damaged: it ends early' serve.log
	grep -q 'items/2: set aside in mail/damaged: its size is not the one that it states' serve.log
	same "$(fl-status --server "$FL_SERVER" | grep -oE 'id=[^ ]*|run=[^ ]*' | xargs)" "run=fedavg id=b"
	end "$FL_SERVER_PID" TERM
	: >spool/mail/runs/fedavg
	serve
	grep -q 'runs/fedavg: set aside in mail/damaged: not in the format flpipe-mail' serve.log
	is_empty spool/mail/items
}

@test "a newer site, run or item stops the server, which changes nothing" {
	for file in sites/b runs/fedavg items/2; do
		rm -rf spool before
		cp -r "$DATA/formats/mail-1" spool
		sed -i '1s/version=1/version=2/' spool/mail/$file
		cp -r spool before
		refuses 65 "$file: version 2 of flpipe-mail needs a newer flpipe" fl-serve -q --spool spool
		diff -r -x .lock before spool
	done
}

@test "an item that loses its bytes while the server runs is absent, and named in the log" {
	serve
	coordinator "$(put "to=a letter=x" one)"
	truncate -s -1 spool/mail/items/1
	matches "$(caller a "kind=get $R to=a letter=x" "await reply")" "*status=absent"
	grep -q 'event=failed message="spool/mail/items/1: ' serve.log
}

@test "serials rise across a restart, although their files have gone" {
	serve
	coordinator "$(put "to=a letter=x" one)" kind=end "await reply"
	end "$FL_SERVER_PID"
	serve
	matches "$(caller a)" "kind=ended run=r serial=[1-9]*"
}
