# Who may call a server that has a kit.
# shellcheck disable=SC2030,SC2031,SC2154 # Each test has its own variables; `run` sets stderr.
load ../common/helpers
load ../common/grpc

# Rank 0 of another group waits throughout each test.
setup() {
	enter_scratch
	issue_kits a b
	echo 1 2 >in.txt
	spawn fl-serve --listen ./fl.sock --listen 127.0.0.1:0 --kit hub.kit --ready-file ready 2>log
	SERVER=$!
	eventually test -s ready
	FL_SERVER=$(tail -n 1 ready)
	export FL_SERVER FL_SIZE=2
	as 0 fl-allreduce --live --group other --kit a.kit --op sum in.txt
	eventually present 0
}

# Ask the server to stop, since a sanitized server looks for leaks only when it exits.
teardown() {
	local code=0
	kill "$SERVER" && wait "$SERVER" || code=$?
	end_spawned || code=$?
	return "$code"
}

other_group_goes_on() {
	as 1 fl-allreduce --live --group other --kit b.kit --op sum in.txt
	ends 0 0 "2 4"
}

ALONE=(fl-allreduce --live --rank 0 --size 1 in.txt)

# both_say WORDS OPTION...: the call must be refused, with WORDS in its message and in the log.
both_say() {
	refuses 77 "$1" "${ALONE[@]}" "${@:2}"
	eventually grep -q "event=refused .*$1" log
}

@test "no kit, another CA's, a revoked or expired one, or another rank's is refused by both ends" {
	both_say "takes only callers with a kit"
	fl-keys init other
	fl-keys issue other a -o stranger.kit
	both_say "comes from another CA" --kit stranger.kit
	fl-keys issue ca old --valid 0 -o old.kit
	both_say "the kit of old expired on 2" --kit old.kit
	matches "$stderr" "*renew it with fl-keys issue*"
	fl-keys issue ca gone -o gone.kit
	fl-keys revoke ca gone
	both_say "the kit of gone was revoked" --kit gone.kit
	both_say "the kit of b is for rank 1, not rank 0" --kit b.kit
	other_group_goes_on
}

@test "a caller needs TLS 1.3 and a certificate" {
	run ! openssl s_client -connect "$FL_SERVER" -tls1_2 </dev/null
	eventually grep -q "event=refused .*unsupported protocol" log
	run ! openssl s_client -connect "$FL_SERVER" -ign_eof </dev/null
	eventually grep -q "event=refused .*it showed no certificate" log
}

@test "a kit that every user can read draws a warning" {
	chmod 644 a.kit
	run -0 --separate-stderr "${ALONE[@]}" --kit a.kit
	same "$stderr" "fl-allreduce: a.kit: every user can read its key; run chmod 600 on it"
}

@test "the wrong host name is refused by both ends, until the server's kit is issued again" {
	both_say "kit is for 127.0.0.1, not for localhost" --kit a.kit --server "localhost:${FL_SERVER#*:}"
	fl-keys issue ca hub --role server --host localhost --host 127.0.0.1 -o hub.kit
	"${ALONE[@]}" --kit a.kit --server "localhost:${FL_SERVER#*:}"
	other_group_goes_on
}

@test "a site joins without a restart, and its lasting connection ends when it is revoked" {
	fl-keys issue ca c -o c.kit
	as 1c fl-allgather --live --group third --kit c.kit in.txt
	eventually present 1
	fl-keys revoke ca c
	ends 1c 77 "the kit of c was revoked"
	other_group_goes_on
}

@test "a server away from its CA takes revocations from fl-keys accept" {
	mv ca far
	eventually grep -q "revocations reach this server only by fl-keys accept hub.kit" log
	fl-keys issue far c -o c.kit
	fl-keys revoke far c
	"${ALONE[@]}" --kit c.kit
	fl-keys accept hub.kit far/revoked.pem
	both_say "the kit of c was revoked" --kit c.kit
}

@test "a damaged kit does not stop a running server" {
	echo nonsense >hub.kit
	other_group_goes_on
	eventually grep -q "hub.kit: not a kit.*going on with the kit as it was" log
}

@test "a kit near its end works, with a warning that says what to do" {
	fl-keys issue ca c --valid 3d -o c.kit
	run -0 --separate-stderr "${ALONE[@]}" --kit c.kit
	matches "$stderr" "fl-allreduce: c.kit: expires soon, on 2*; renew it with fl-keys issue*"
}

@test "a server does not start with a site's kit or an expired one" {
	refuses 77 "a.kit: its role is site" fl-serve --listen 127.0.0.1:0 --kit a.kit
	fl-keys issue ca old --role server --valid 0 -o old.kit
	refuses 77 "old.kit: the kit of old expired on" fl-serve --listen 127.0.0.1:0 --kit old.kit
}
