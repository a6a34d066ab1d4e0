#!/usr/bin/env bats
# The mailboxes as flpipe-mail(5) describes them.
load ../common/helpers
load ../common/sites
load ../common/mail
load ../common/server

@test "a letter is kept through a kill, until it is acknowledged" {
	serve
	same "$(coordinator "$(put "to=a letter=hello" one)" "$(put "to=a letter=hello" two)")" \
		$'kind=reply status=stored\nkind=reply status=stored'
	end "$FL_SERVER_PID"
	serve
	for _ in 1 2; do
		same "$(caller a "kind=get $R to=a letter=hello" "await data")" "kind=mail to=a letter=hello
kind=item to=a letter=hello length=3 serial=2 offset=0
kind=data bytes=3	two"
	done
	caller a "kind=ack serial=2" "kind=get $R to=a letter=hello" "await reply"
	same "$(caller a)" ""
	eventually is_empty spool/mail/items
}

@test "each fate of a put has its own reply" {
	serve
	same "$(caller a "$(put letter=x one)")" "kind=reply status=stale"
	coordinator
	same "$(caller a "$(put letter=x one)" "$(put letter=x one)" "$(put "letter=x replace=yes" one)" \
		"kind=put $R letter=y $(about one)	two" "await reply" | sed 's/.*=//' | xargs)" \
		"stored duplicate stored invalid"
}

@test "an upload and a download go on from an offset, after a restart too" {
	serve
	local announce
	announce="kind=put $R model=m $(about 0123456789)"
	same "$(coordinator "$announce" "await send" $'kind=data\t0123')" "kind=send offset=0"
	eventually grep -rq '^0123$' spool/mail/parts
	end "$FL_SERVER_PID"
	serve
	same "$(coordinator "$announce" "await send" $'kind=data\t456789' "await reply" \
		"kind=get $R model=m offset=7" "await data" | grep -v kind=item)" "kind=send offset=4
kind=reply status=stored
kind=data bytes=3	789"
}

@test "a sweep, the end and a new token each clear what is no longer needed" {
	serve
	names() { for file in spool/mail/items/*; do head -n 1 "$file"; done | grep -Eo '(model|letter)=[^ ]*' | sort | xargs; }
	coordinator "$(put model=old x)" "$(put model=kept x)" "$(put model=owed x)" \
		"$(put "to=a letter=result lasting=yes encloses=owed" x)" "$(put "to=b letter=task" x)" \
		"kind=sweep keep=kept" "await reply"
	same "$(names)" "letter=result letter=task model=kept model=owed"
	coordinator kind=end "await reply"
	same "$(names)" "letter=result model=owed"
	same "$(caller a "$(put letter=late x)")" "kind=mail to=a letter=result
kind=ended run=r serial=5
kind=reply status=stale"
	talk "run=r token=0000000000000008"
	is_empty spool/mail/items
}

@test "within a run a site's round never falls, and its error and done stay" {
	serve
	caller a "kind=word $R round=3 action=training error=first" "kind=word $R round=1 done=yes" \
		"kind=word $R action=\"\"" "kind=get $R model=m" "await reply"
	server_shows "id=a .* run=r round=3 action=training error=first done=yes changed="
}

@test "bad lines are refused by name, and the server goes on" {
	serve
	matches "$(exits 65 talk token=0000000000000001)" "*one of site= and run= is needed"
	matches "$(exits 65 talk 'site=a token=0000000000000001 keys="online=no"')" "*not for a site to set"
	matches "$(exits 65 coordinator kind=dance "await reply")" "*kind=dance is not a request*"
	matches "$(exits 65 coordinator "kind=put $R" "await reply")" "*letter= or model= is missing"
	matches "$(exits 65 coordinator "kind=put $R letter=x length=99999999999" "await reply")" "*length=*16777216"
	matches "$(exits 65 coordinator "kind=put $R model=x $(about one)	three" "await reply")" "*more data than length=3"
	same "$(coordinator "$(put "to=../../x letter=../y" one)")" "kind=reply status=stored"
	same "$(find spool/mail -type f | sort | xargs)" "spool/mail/items/2 spool/mail/runs/r"
}

@test "a spool and a site's folder of version 1 finish their run, and newer ones are refused" {
	cp -r "$DATA/formats/mail-1" spool
	mkdir a.site
	cp -r "$DATA/formats/site-folder-1" a.site/.fl-site
	serve
	once a
	once b
	same "$(cat a.calls b.calls | xargs)" "train 1 train 1"
	same "$(tail -qn 1 "$(item 'from=a model=')" "$(item 'from=b model=')" | xargs)" "1 10"
	sed -i '1s/version=1/version=3/' a.site/.fl-site/runs/fedavg spool/mail/runs/fedavg
	refuses 65 "runs/fedavg: version 3 of flpipe-orders needs a newer flpipe" once a
	end "$FL_SERVER_PID"
	refuses 65 "runs/fedavg: version 3 of flpipe-mail needs a newer flpipe" fl-serve -q --spool spool
}
