#!/usr/bin/env bats
# What kits allow at the mailboxes, and what --private hides.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites

# fix_checksum FILE: give a changed item the right checksum, as the server's owner could.
fix_checksum() {
	LC_ALL=C sed -i "1s/xxh3=[0-9a-f]*/xxh3=$(tail -n +2 "$1" | mail-probe --sum)/" "$1"
}

# forge PATTERN: change the last byte of each such item.
forge() {
	local file
	for file in $(item "$1"); do
		{ head -c -1 "$file" && tail -c 1 "$file" | tr '\0-\377' '\1-\377\0'; } >forged
		mv forged "$file"
		fix_checksum "$file"
	done
}

# with_spool COMMAND...: kill fl-run and the server, run COMMAND, and start the server again.
with_spool() {
	end "$RUN_PID"
	end "$FL_SERVER_PID"
	"$@"
	serve
}

@test "the server reads and stores no model of a private run in the clear" {
	issue a b
	echo 31415926 >first.txt
	export FL_SERVER=./fl.sock
	spawn strace -f -o traffic -s 100000 -e trace=recvfrom,sendmsg,pwrite64 \
		fl-serve -q --no-sync --spool spool
	sites a b
	for workflow in fedavg cyclic swarm; do
		train --private --workflow $workflow --sites a,b --rounds 2
	done
	same "$(<b.site/last.txt)" 31415937
	grep -q flpipe-envelope traffic
	run -1 grep '[^0-9.=]314159[2-9][0-9]' traffic
	train --run open --sites a,b --rounds 1
	grep -q 31415926 traffic
}

@test "a coordinator without --out is no reader of a private run's models" {
	issue a b
	serve
	site a --model first.txt
	sites b
	run_command --private --workflow cyclic --sites a,b --start a --rounds 1
	"${RUN[@]}"
	same "$(<a.site/last.txt)" 11
	same "$(grep -aho 'reader=[a-z]*' "$(item 'from=b model=')" | sort | xargs)" "reader=a reader=b"
}

@test "an altered model or order is refused, and the run then ends as if it had not been" {
	issue a
	serve
	once a
	for target in model= letter=orders; do
		start_training --private --sites a --rounds 1
		eventually has_orders a
		with_spool forge "$target"
		run -0 once a
		matches "$output" "fl-site: fedavg: *: altered or cut short"
		[[ ! -e a.calls ]]
	done
	sites a
	train --private --sites a --rounds 1
	same "$(<out/last.txt)" 1
}

@test "an altered result is refused, and sent again" {
	issue a
	serve
	once a
	start_training --private --sites a --rounds 1
	eventually has_orders a
	kill -STOP "$RUN_PID"
	once a
	with_spool forge 'from=a letter=1\.'
	sites a
	run -0 train --private --sites a --rounds 1
	matches "$output" "fl-run: a: 1.*: altered or cut short; sending again"
	same "$(<out/last.txt) $(<a.calls)" "1 train 1"
}

@test "orders that are replayed, later or to another site, are refused" {
	issue a b
	serve
	once a
	once b
	start_training --private --sites a --rounds 3
	eventually has_orders a
	cp "$(item letter=orders)" old
	tick a
	tick a
	eventually has_orders a
	replay() {
		rm spool/mail/items/*
		cp old "spool/mail/items/$((10#$(head -n 1 old | sed 's/.*serial=//')))"
	}
	with_spool replay
	run -0 once a
	same "$output" "fl-site: fedavg: orders: replayed: the site has had later ones"
	sed -i '1s/ to=a / to=b /; s/^reader=a /reader=b /' old
	fix_checksum old
	end "$FL_SERVER_PID"
	replay
	serve
	run -0 once b
	matches "$output" "*altered, replayed or misdirected*"
	same "$(cat ./*.calls | xargs)" "train 1 train 2"
}

@test "a site that joins a private run late has the model sealed to it" {
	issue a b c
	serve
	sites a b
	run_command --private --workflow cyclic --model first.txt
	echo '[ $FL_ROUND != 1 ] || until [ -e go ]; do sleep 0.01; done' >b.hook
	spawn "${RUN[@]}" --rounds 2 --start c 2>run.err
	local pid=$!
	eventually test -e b.calls
	sites c
	touch go
	wait $pid
	same "$(<c.site/last.txt)" 122
}

@test "privacy is never switched off for want of a kit" {
	serve
	refuses 64 "--private needs --kit" train --private --rounds 1
	issue a
	rm lead.kit
	refuses 77 "needs an admin's kit" train --private --kit a.kit --rounds 1
	site a --private
	run -75 train --run open --sites a --rounds 1
	matches "$output" "*a failed to train: orders: not sealed*"
	[[ ! -e a.calls ]]
	fl-keys issue ca lead2 --role admin -o lead.kit
	sites b
	run -0 train --private --rounds 1
	same "$output $(<out/last.txt)" "fl-run: b: left out of a private run: it has no kit 1"
}

# as KIT LINE...: open that site's mailbox over TLS, and send the lines.
as() {
	printf '%s\n' "kind=mailbox wire=1 site=$1 token=0000000000000001" "await open" "${@:2}" \
		"await reply" | mail-probe --server "$TLS" --kit "$1.kit"
}

@test "a site cannot read another's mailbox, report in another's name, or start a run" {
	serve_tls a b
	once a
	start_training --sites a --rounds 1
	eventually has_orders a
	local run model
	run=$(grep -o 'run=fedavg token=[0-9a-f]*' spool/mail/runs/fedavg)
	model=$(head -n 1 "$(item model=)" | grep -o 'model=[^ ]*')

	run -77 as b "kind=get $run to=a letter=orders"
	matches "$output" "*b cannot read the mailbox of a"
	run -77 as b "kind=get $run from=a letter=1.0.0"
	matches "$output" "*b cannot read the mailbox of the coordinator"
	run -0 as b "kind=ack serial=1" "kind=ack serial=2" "kind=get $run $model"
	same "${lines[-1]}" "kind=reply status=absent"
	has_orders a

	run -77 as b "kind=put $run from=a letter=1.0.0 length=1 xxh3=0000000000000000"
	matches "$output" "*b cannot send in the name of a"
	run -77 as b "kind=put $run to=a letter=orders length=1 xxh3=0000000000000000"
	matches "$output" "*b is a site, which gives no orders"
	run -77 as b "kind=end"
	local task result
	task=$(grep -ao 'round=1 step=[0-9]* term=[0-9]*' "$(item letter=orders)")
	result="$task ending=failed reason=forged"
	as b "kind=put $run letter=x length=${#result} xxh3=$(printf %s "$result" | mail-probe --sum)	$result"
	run -77 mail-probe --server "$TLS" --kit b.kit <<<$'kind=mailbox wire=1 site=a token=0000000000000001\nawait open'
	matches "$output" "*the kit of b cannot act as a"
	refuses 77 "the kit of b cannot act as a" fl-site --server "$TLS" --kit b.kit --name a -- ./add

	refuses 77 "a run needs an admin's" \
		fl-run -s b.state --server "$TLS" --kit b.kit --run own --rounds 1 --model first.txt --out own
	site a --server "$TLS"
	wait "$RUN_PID"
	same "$(outcomes 1)" a=ok
}

@test "a site whose kit is revoked is put out" {
	serve_tls a
	site a --server "$TLS"
	eventually server_shows "id=a online=yes"
	fl-keys revoke ca a
	ends_with 77 "${SITE_PID[a]}"
	matches "$(<a.err)" "*revoked*"
}
