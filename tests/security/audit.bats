# What a server tells of kits and of transfers, in its status and its log.
# shellcheck disable=SC2154 # The helpers set these variables.
load ../common/helpers
load ../common/sites
load ../common/mail
load ../common/server

expiry() { fl-keys list "$1.kit" --fields expires; }
record() { fl-status --server "$SOCKET" | grep "^kind=$1 "; }
shows() { [[ $(record "$1") == *"$2"* ]]; }
transfers() { sed -n 's/^time=[0-9.]* event=transfer //p' serve.log; }

# A site and an admin whose kits end on other days than the server's. Callers use TLS.
serve_kits() {
	serve_tls
	fl-keys issue ca lead --role admin --valid 200d -o lead.kit
	fl-keys issue ca a --valid 100d -o a.kit
	SOCKET=$FL_SERVER FL_SERVER=$TLS
}

@test "the status says when each kit expires, also of those who have gone, and after a restart" {
	serve_kits
	site a
	train --sites a --rounds 1
	end "${SITE_PID[a]}"
	end "$FL_SERVER_PID" TERM
	serve --kit hub.kit --silence 100ms
	eventually shows site online=no
	matches "$(record site)" "kind=site id=a * $(expiry a)"
	matches "$(record run)" "kind=run * length=0 $(expiry lead) admin=lead"
	same "$(record server)" "kind=server $(expiry hub)"
	same "$(fl-status --server "$SOCKET" --format csv | head -n 1)" \
		kind,run,state,letters,models,length,id,online,connected,silent,expires,admin
	ends=$(expiry a)
	matches "$(fl-status --server "$SOCKET" --format prometheus)" \
		"*site_kit_expiry_timestamp_seconds{*,id=\"a\"} $(date -d "${ends#*=}" +%s)*"
}

@test "without kits the status has no expiry, even if a site claims one" {
	serve
	talk "site=a token=0000000000000001 expires=2000000000"
	coordinator
	same "$(fl-status --server "$FL_SERVER" --fields kind,expires,admin | xargs)" "kind=run kind=site"
}

@test "a renewal's walk leaves the site working, and its old key refused" {
	serve_kits
	site a
	eventually shows site "$(expiry a)"
	cp a.kit old.kit
	fl-keys request a -o a.kit >a.request
	fl-keys sign ca a.request --renew --valid 300d >reply
	fl-keys accept a.kit reply
	end "${SITE_PID[a]}" TERM
	site a
	eventually shows site "$(expiry a)"
	fl-keys revoke ca a --superseded
	refuses 77 "the kit of a was revoked" fl-allgather --kit old.kit --rank 0 --size 1 first.txt
	train --sites a --rounds 1
	fl-keys issue ca hub --role server --host 127.0.0.1 --valid 400d -o hub.kit
	fl-keys revoke ca hub --superseded
	eventually shows server "$(expiry hub)"
	train --sites a --rounds 2
}

@test "the log names the admin of a run, and who stored and fetched each model" {
	serve_kits
	site a
	train --sites a --rounds 1
	same "$(grep event=run serve.log | cut -d ' ' -f 5- | xargs)" "ended=no admin=lead ended=yes admin=lead"
	same "$(transfers | sed -n 's/ model=[^ ]*//p' | head -n 4)" "\
run=fedavg admin=lead direction=stored length=2 bytes=2
run=fedavg site=a direction=fetched length=2 bytes=2
run=fedavg site=a direction=stored from=a length=2 bytes=2
run=fedavg admin=lead direction=fetched from=a length=2 bytes=2"
}

@test "the log has each transfer once, with the bytes that moved, and -q has none" {
	exchange() {
		coordinator "$(put "to=a letter=l" hello)" "$(put "to=a letter=l" hello)"
		caller a "kind=get $R to=a letter=l offset=2" "await data" "kind=get $R to=a letter=none" "await reply"
	}
	serve
	exchange
	same "$(transfers)" "\
run=r direction=stored letter=l to=a length=5 bytes=5
run=r site=a direction=fetched letter=l to=a length=5 bytes=3"
	end "$FL_SERVER_PID" TERM
	rm -r serve.log spool
	serve -q
	exchange
	same "$(<serve.log)" ""
}
