# Kits that fl-keys has limited to some live groups.
# shellcheck disable=SC2154 # `run` sets stderr.
load ../common/helpers
load ../common/grpc

setup() {
	enter_scratch
	issue_kits any
	fl-keys issue ca a --group 'trial-*' --group 'été: 1' -o a.kit
	echo 1 2 >in.txt
}

serve() {
	serve_grpc 1 --listen 127.0.0.1:0 --kit hub.kit --no-sync
	GRPC=$FL_SERVER
	FL_SERVER=$(head -n 1 ready)
}

call() { fl-allreduce --live --rank 0 in.txt --kit "$@"; }

@test "a kit joins only its groups, and a refusal names the kit and the group" {
	serve
	same "$(call a.kit --group trial-1; call a.kit --group 'été: 1')" $'1 2\n1 2'
	refuses 77 "the kit of a may not join group my-trial-1; it is for trial-*,été: 1" \
		call a.kit --group my-trial-1
	refuses 77 "the kit of a may not join the unnamed group" call a.kit
	eventually grep -q 'event=refused .* name=a code=77 .*group my-trial-1' log
}

@test "a kit can neither replay, fetch nor forget the results of other groups" {
	serve
	for group in secret trial-1; do call any.kit --group $group --seq 1; done
	refuses 77 "may not join group secret" call a.kit --group secret --seq 1
	fetch() { fl-allreduce --live --fetch --seq 1 --kit a.kit --group "$1" -o got.txt; }
	refuses 77 "may not join group secret" fetch secret
	fetch trial-1
	same "$(xargs <got.txt)" "1 2"
	fl-keys issue ca lead --role admin --group 'trial-*' -o lead.kit
	refuses 77 "may not join group secret" fl-serve --forget group=secret --kit lead.kit
	fl-serve --forget group=trial-1 --kit lead.kit
}

@test "XGBoost's job is the group grpc" {
	serve
	refuses 77 "the kit of a may not join group grpc" call a.kit --server "$GRPC" --op sum --seq 0
	fl-keys issue ca b --group grpc -o b.kit
	same "$(call b.kit --server "$GRPC" --op sum --seq 0)" "1 2"
}

@test "a limited kit is still refused once it is revoked or expired, or if it is another CA's" {
	serve
	fl-keys revoke ca a
	refuses 77 "the kit of a was revoked" call a.kit --group trial-1
	fl-keys issue ca old --group g --valid 0 -o old.kit
	refuses 77 "the kit of old expired" call old.kit --group g
	fl-keys init other
	fl-keys issue other b --group g -o b.kit
	refuses 77 "comes from another CA" call b.kit --group g
}

@test "list shows the groups last, and software that does not know them refuses the certificate" {
	matches "$(fl-keys list a.kit)" 'name=a * ca=* groups="trial-\*,été: 1"'
	matches "$(fl-keys list ca --format csv | head -n 1)" "name,*,ca,groups"
	run ! openssl verify -CAfile ca/ca.pem <(tar -xOf a.kit cert.pem)
	matches "$output" "*unhandled critical extension*"
}

@test "a renewal cannot drop the limit unless it says so" {
	cp ca/issued.pem before.pem
	fl-keys request a -o a.kit >a.request
	refuses 77 "a: give --group again*limited to trial-" fl-keys sign ca a.request --renew
	fl-keys revoke ca a
	refuses 77 "a: give --group again" fl-keys issue ca a -o a.kit
	cmp ca/issued.pem before.pem
	fl-keys sign ca a.request --group next | fl-keys accept a.kit -
	same "$(fl-keys list a.kit --fields groups)" groups=next
	refuses 77 "limited to next" fl-keys issue ca a --role admin -o admin.kit
	fl-keys issue ca a --role admin --group '*' -o admin.kit
	refuses 77 "limited to next" fl-keys issue ca a -o a.kit
	fl-keys issue ca a --group '*' -o a.kit
	fl-keys issue ca a -o a.kit
	run -1 grep groups= <(fl-keys list a.kit)
}

@test "globs are checked" {
	for bad in '' a,b $'a\n'; do refuses 64 "--group: " fl-keys issue ca b --group "$bad" -o b.kit; done
	refuses 64 "cannot go with --role server" fl-keys issue ca b --role server --group g -o b.kit
}
