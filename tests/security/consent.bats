#!/usr/bin/env bats
# Whom a site serves, what it lets out, and its record of that.
# shellcheck disable=SC2016 # The commands expand their own variables.
load ../common/helpers
load ../common/sites

# moved ID: print the models in the site's log of transfers, as "DIRECTION ROUND".
moved() { sed -n 's/.* round=\([0-9]*\) direction=\([a-z]*\) .* item=.*\.txt$/\2 \1/p' "$1.site/transfers.log" | paste -sd ,; }
has_no_model() { [[ ! -e $1.calls && -z $(moved "$1") && -z $(find "$1.site" -name '*.txt') ]]; }
is_connected() { eventually server_shows "id=$1 online=yes connected=yes"; }

@test "a site serves only the runs that it allows, results included" {
	serve
	sites a
	site b --allow-runs 'heart-*' --allow-runs lungs
	is_connected b
	run -75 train --run brain --sites a,b --rounds 1
	matches "$output" "*b failed to train: the site's --allow-runs leaves out the run brain*"
	run -0 train --run brain --rounds 2 --quorum 1
	matches "$output" "*round 2: b failed to keep: the site's --allow-runs leaves out*"
	has_no_model b
	same "$(<a.site/last.txt)" 2
	for name in heart-2 lungs; do
		train --run $name --sites a,b --rounds 1 --out $name
		same "$(<"b.site/runs/$name/last.txt")" 5.5
	done
}

@test "a site serves only the admins that it allows, in plain and sealed runs" {
	serve_tls a
	fl-keys issue ca rival --role admin -o rival.kit
	site a --server "$TLS" --allow-admins nobody,lead
	is_connected a
	local as=(fl-run --no-sync --server "$TLS" --sites a --rounds 1 --model first.txt --out out --kit)
	for privacy in "" --private; do
		run -75 "${as[@]}" rival.kit --run "rival$privacy" $privacy
		matches "$output" "*a failed to train: the site's --allow-admins leaves out rival*"
	done
	run -75 "${as[@]}" hub.kit --run hub
	matches "$output" "*no admin signed the orders*"
	has_no_model a
	for privacy in "" --private; do
		"${as[@]}" lead.kit --run "lead$privacy" $privacy
	done
	same "$(grep -c 'direction=sent peer=lead .*\.txt' a.site/transfers.log)" 2
}

@test "a server cannot pose as an allowed admin, nor change what one signed" {
	issue a
	fl-keys init own
	fl-keys issue own lead --role admin -o false.kit
	serve
	once a --allow-admins lead
	# order KIT: leave orders for a in the spool.
	order() {
		spawn fl-run --no-sync --server "$FL_SERVER" --sites a --rounds 1 --model first.txt --out out --kit "$1"
		eventually has_orders a
		end $!
	}
	refused() { matches "$(once a --allow-admins lead 2>&1)" "*$1*"; }
	order false.kit
	refused "their signature: the certificate of lead is from another authority"
	order lead.kit
	rewrite_item letter=orders '$d; 1s/$/ admin=lead/'
	refused "no admin signed the orders"
	order lead.kit
	rewrite_item letter=orders 's/rounds=1/rounds=9/'
	refused "their signature: it is for other orders"
	order lead.kit
	rewrite_item letter=orders '$a reader=hub card=QQ'
	refused "their signature: it is for other orders"
	has_no_model a

	# A file with the right label stands for a model that has the XXH3 of the admin's.
	order lead.kit
	# It is put there after the site's start, which would drop it.
	matches "$(once a --allow-admins lead --approve "echo 666 >a.site/.fl-site/models/$(ls out/.models/fedavg)" 2>&1)" \
		"*altered: it is not the model that the admin signed*"
	[[ ! -e a.calls ]]
}

@test "a server cannot replay an allowed admin's orders, from this run or an earlier one" {
	issue a
	serve
	once a --allow-admins lead
	start_training --sites a --rounds 1 --deliver none
	eventually has_orders a
	cp -r spool old-spool
	once a --allow-admins lead
	wait "$RUN_PID"
	once a --allow-admins lead
	replay() {
		end "$FL_SERVER_PID" TERM
		rm -r spool a.calls
		cp -r old-spool spool
		serve
		matches "$(once a --allow-admins lead 2>&1)" "*orders: replayed*"
		[[ ! -e a.calls ]]
	}
	replay
	site a --allow-admins lead
	train -s second.state --out second --sites a --rounds 1
	end "${SITE_PID[a]}"
	replay
}

@test "what a site stored before it withdrew its consent does not leave" {
	issue a
	echo 'touch began; while [ ! -e go ]; do sleep 0.02; done' >a.hook
	serve
	sites a
	start_training --sites a --rounds 1
	eventually test -e began
	end "$FL_SERVER_PID" TERM
	touch go
	eventually grep -q ^result= a.site/.fl-site/runs/fedavg
	end "${SITE_PID[a]}"
	cp -r a.site stored.site
	serve
	for consent in --allow-runs=other --allow-admins=other --approve=false; do
		rm -r a.site
		cp -r stored.site a.site
		once a "$consent" 2>/dev/null
		same "$(moved a)" "received 1"
	done
	exits 75 wait "$RUN_PID"
}

@test "--approve reads a record before each task, and another with the file before it leaves" {
	issue a
	serve
	site a --approve 'tee -a asked | grep -q stage=task || cat "$FL_MODEL" >>shown'
	train --run study --sites a --rounds 1 --param lr=0.1
	matches "$(<asked)" "stage=task run=study round=1 admin=lead sealed=no secure=no signed=no action=train rounds=1 rule=\"op=mean\" params=\"lr=0.1\"
stage=send run=study round=1 admin=lead * status=ok report=\"samples=1 *\" for=coordinator file=/*.txt bytes=2 sha256=$(echo 1 | sha256sum | cut -c -64)
stage=task * action=keep *"
	same "$(<shown)" 1
}

@test "a refusal by --approve lets nothing in or out, and the coordinator is told why" {
	serve
	echo 'echo secret >"$FL_KEEP/state"' >b.hook
	site a --approve 'echo checking; echo no ethics vote >&2; exit 3'
	site b --approve 'grep -q stage=task || { echo too large; false; }'
	sites c
	run -0 train --sites a,b,c --rounds 1 --min 3 --quorum 1
	matches "$output" "*a failed to train: the site's --approve refused the task: it exited with status 3: no ethics vote*"
	matches "$output" "*b failed to train: the site's --approve refused to send the result: *: too large*"
	matches "$output" "*a failed to keep: *no ethics vote*"
	has_no_model a
	same "$(moved b) $(<out/last.txt)" "received 1,received 1 100"
	exits 1 grep -q 'id=b .*metric' fl.state
	exits 1 grep -rq secret b.site/kept
}

@test "a site that is stopped while --approve waits has refused nothing" {
	serve
	site a --approve 'touch asked; exec sleep 600'
	start_training --sites a --rounds 1
	eventually test -e asked
	kill "${SITE_PID[a]}"
	wait "${SITE_PID[a]}"
	site a --approve true
	wait "$RUN_PID"
	same "$(cat run.err a.err)" ""
}

@test "--approve is asked in every step of a secure round, and sees only the box" {
	issue a b c
	serve
	site a --secure --approve 'cat >>asked'
	sites b c
	train --sites a,b,c --rounds 1 --secure
	same "$(grep -o 'action=[a-z]*\|stage=send' asked | cut -d= -f2 | xargs)" "agree agree train send train agree agree keep"
	grep -q 'secure=yes .* file=.*\.masked ' asked
}

@test "a failed trainer's lines stay at the site, unless --share-log sends its last" {
	serve
	printf '%s\n' 'case $FL_RUN in old) echo older ;; *) printf "one\ntwo\033[2J\rthree\n" >&2; exit 1 ;; esac' | tee {a,b,c}.hook >d.hook
	sites a
	site b --share-log 2
	site c --share-log 100
	site d --share-log 2 --approve 'grep -v log= >/dev/null'
	train --run old --sites a,b,c,d --rounds 1
	run -75 train --sites a,b,c,d --rounds 1
	same "$(grep "'s log" <<<"$output" | cut -d' ' -f4- | sort -s -k1,1 | paste -sd,)" \
		"b's log: two?[2J,b's log: three,c's log: one,c's log: two?[2J,c's log: three"
	matches "$output" "*d failed to train: the site's --approve refused to send*"
	server_shows 'id=d .* error="a task failed"'
	exits 1 grep -q three fl.state
}

@test "transfers.log has all that came and went, and a round's record the coordinator's bytes" {
	serve_tls a b
	seq 3000 >first.txt
	site a --server "$TLS"
	site b --server "$TLS"
	train --server "$TLS" --sites a,b --rounds 2 --save-every 1 --private
	same "$(moved a)" "received 1,sent 1,received 2,sent 2,received 2"
	grep -q "^time=$((EPOCHSECONDS / 100000))[0-9.]* run=fedavg round=2 direction=received peer=lead bytes=$(wc -c <out/rounds/1.txt) sha256=$(sha256sum <out/rounds/1.txt | cut -c -64) item=" a.site/transfers.log
	grep -q "round=1 direction=sent peer=lead bytes=13896 sha256=$(seq 2 3001 | sha256sum | cut -c -64)" a.site/transfers.log
	same "$(sed '/\.txt$/d; s/.*item=//' a.site/transfers.log | sort -u | xargs)" "1.0.1 2.0.1 2.0.2 greeting orders word"

	train --server "$TLS" --run plain --out plain --sites a,b --rounds 1
	# total DIRECTION PATTERN: the bytes of the sites' matching transfers in that run's round.
	total() { grep -h "run=plain round=1 direction=$1 .*item=$2" {a,b}.site/transfers.log | head -n "$3" | grep -o 'bytes=[0-9]*' | awk -F= '{ n += $2 } END { print n }'; }
	same "$(fl-status --rounds --run plain --fields received)" "received=$(($(total sent '.*txt' 2) + $(total sent '1\.[01]\.1$' 2)))"
	sent=$(fl-status --rounds --run plain --fields sent | cut -d= -f2)
	((sent > $(wc -c <first.txt) && sent < $(wc -c <first.txt) + 1000))
}

@test "in a cyclic run the log names the site that a model came from, and mends a torn line" {
	serve
	mkdir b.site
	printf 'time=1 direction=sent\ntime=2 dire' >b.site/transfers.log
	sites a b
	train --workflow cyclic --sites a,b --rounds 1
	same "$(grep '\.txt$' b.site/transfers.log | cut -d' ' -f4,5 | xargs)" "direction=received peer=a direction=sent peer=all"
	matches "$(head -n 2 b.site/transfers.log)" "time=1 direction=sent"$'\n'"time=1?????????* direction=sent peer=server *"
}

@test "nothing leaves a site that cannot write its log, and nothing is lost" {
	serve
	echo 'echo kept >"$FL_KEEP/state"; rm a.hook a.site/transfers.log; mkdir a.site/transfers.log' >a.hook
	sites a
	start_training --sites a --rounds 2
	exits 74 wait "${SITE_PID[a]}"
	exits 1 item from=a
	matches "$(<a.err)" "*a.site/transfers.log: Is a directory"
	refuses 74 "transfers.log: Is a directory" once a
	rmdir a.site/transfers.log
	sites a
	wait "$RUN_PID"
	same "$(xargs <a.calls)" "train 1 train 2"
}

@test "consent that could not work is refused" {
	refuses 64 "--allow-admins: no signature can be checked without --kit" fl-site --name a --allow-admins lead -- true
	refuses 64 "--allow-admins: " fl-site --kit k --allow-admins lead, -- true
	refuses 64 "repeat the option" fl-site --name a --allow-runs a,b -- true
	refuses 64 "--approve: give one command" fl-site --name a --approve '' -- true
	refuses 64 "--queue and --preempt" fl-site --name a --queue --preempt -- true
	refuses 64 "--share-log does not go with --ledger" fl-site --name a --share-log 5 --clip 1 --noise 1 --epsilon 1 --delta 1e-5 --ledger l -- true
}
