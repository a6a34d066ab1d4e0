# shellcheck disable=SC2154 # `run` sets stderr.
load ../common/helpers

setup() {
	enter_scratch
	fl-keys init ca
}

field() { fl-keys list "$1" --fields "$2" | paste -sd ' '; }

enrol() {
	fl-keys request "$1" -o "$1.kit" >"$1.request"
	fl-keys sign ca "$1.request" "${@:2}" >"$1.reply"
	fl-keys accept "$1.kit" "$1.reply"
}

@test "a kit holds what was asked for, and only its owner can read it" {
	umask 0
	fl-keys issue ca hub --role server --host hub.example.org --host ::1 -o hub.kit
	fl-keys issue ca "St. Mary's" --rank 0 -o a.kit
	same "$(field hub.kit name,role,hosts,status)" \
		"name=hub role=server hosts=hub.example.org,::1 status=valid"
	same "$(field a.kit name,role,rank)" "name=\"St. Mary's\" role=site rank=0"
	same "$(fl-keys list ca)" "$(fl-keys list hub.kit; fl-keys list a.kit)"
	same "$(stat -c %a hub.kit ca/key.pem | sort -u)" 600
}

@test "init can be repeated, finishes a killed run with the key that it made, and spares other folders" {
	cp -r ca before
	fl-keys init ca
	diff -r ca before
	rm ca/issued.pem ca/revoked.pem
	fl-keys init ca
	cmp ca/key.pem before/key.pem
	cmp ca/ca.pem before/ca.pem
	fl-keys issue ca a -o a.kit
	rm before/{key,issued}.pem
	refuses 65 "before/ca.pem: damaged, or another CA's" fl-keys init before
	mkdir mine
	echo secret >mine/key.pem
	refuses 64 "mine: holds other files" fl-keys init mine
	refuses 66 "mine: not a CA" fl-keys issue mine a -o a.kit
	refuses 64 "ca: is a CA" fl-keys export a.kit ca
}

@test "with request, sign and accept the key stays in the kit" {
	fl-keys request a -o a.kit >a.request
	refuses 65 "a.kit: the kit awaits the reply" fl-keys export a.kit pem
	same "$(field a.request key)" "$(field a.kit key)"
	enrol a --role admin
	fl-keys accept a.kit a.reply
	same "$(field a.kit role,status,key)" "role=admin status=valid $(field a.request key)"
	run -1 grep -l PRIVATE a.request a.reply ca/issued.pem
}

@test "a reply shows its CA and its grants before it is accepted" {
	fl-keys request a -o a.kit >a.request
	fl-keys sign ca a.request --rank 2 >reply
	same "$(fl-keys list reply)" "$(fl-keys list ca)"
	refuses 65 "ca/ca.pem: not a whole reply" fl-keys list ca/ca.pem
}

@test "a request must be signed by its own key, on P-256" {
	openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key -subj /CN=aaaa \
		-outform DER -out der 2>/dev/null
	openssl req -inform DER -in der | fl-keys sign ca - >/dev/null
	LC_ALL=C sed s/aaaa/bbbb/ der | openssl req -inform DER >altered
	refuses 65 "altered: the request was altered" fl-keys sign ca altered
	openssl req -new -nodes -newkey ed25519 -keyout key -subj /CN=c -out other 2>/dev/null
	refuses 65 "other: the request's key is not on the curve P-256" fl-keys sign ca other
	same "$(field ca name)" name=aaaa
}

@test "a lifetime that was surely meant in days draws a warning" {
	same "$(fl-keys issue ca a --valid 90 -o a.kit 2>&1)" \
		"fl-keys: --valid: 90 is in seconds; for days, give 90d"
	same "$(fl-keys issue ca a --valid 90s -o a.kit 2>&1)" ""
}

@test "a kit works while its renewal is under way, which the signer must allow" {
	enrol a
	old=$(field a.kit key)
	fl-keys request a -o a.kit >again
	same "$(field a.kit status)" "status=valid status=requested"
	refuses 77 "a: has a kit already*--renew" fl-keys sign ca again
	fl-keys sign ca again --renew >reply
	fl-keys sign ca again >reply
	fl-keys accept a.kit reply
	same "$(field a.kit status,key)" "status=valid $(field again key)"
	[[ $(field again key) != "$old" ]]
}

@test "a wrong reply or request is refused and changes nothing" {
	enrol a
	enrol b
	cp a.kit before
	fl-keys init other
	fl-keys sign other a.request >foreign
	head -n 20 a.reply >short
	refuses 65 "b.reply: answers the request of another kit" fl-keys accept a.kit b.reply
	refuses 77 "foreign: from another CA" fl-keys accept a.kit foreign
	refuses 77 "other/revoked.pem: *another CA" fl-keys accept a.kit other/revoked.pem
	refuses 65 "short: not a whole reply" fl-keys accept a.kit short
	refuses 65 "a.reply: not a request" fl-keys sign ca a.reply
	refuses 65 "a.reply: not a kit" fl-keys request a -o a.reply
	cmp a.kit before
}

@test "revoke ends every kit of a name, once, and an old list cannot undo it" {
	for name in a a b; do fl-keys issue ca $name -o $name.kit; done
	cp ca/revoked.pem old.pem
	fl-keys revoke ca a
	cp ca/revoked.pem once.pem
	fl-keys revoke ca a
	cmp ca/revoked.pem once.pem
	fl-keys accept a.kit ca/revoked.pem
	fl-keys accept a.kit old.pem
	same "$(field a.kit status)" status=revoked
	fl-keys issue ca a -o a.kit
	fl-keys revoke ca b
	same "$(field ca status)" "status=revoked status=revoked status=revoked status=valid"
	refuses 65 "ca: issued no kit to c" fl-keys revoke ca c
}

@test "list shows which kits are near their end" {
	for time in 0 29d 31d; do fl-keys issue ca "$time" --valid $time -o a.kit; done
	same "$(field ca status)" "status=expired status=expiring status=valid"
}

@test "kits that are issued at once are all on record" {
	seq 12 | xargs -P 6 -I N fl-keys issue ca N -o N.kit
	same "$(fl-keys list ca | wc -l)" 12
}

@test "export writes the three PEM files" {
	fl-keys issue ca a -o a.kit
	fl-keys export a.kit pem
	cmp pem/ca.pem ca/ca.pem
	cmp pem/cert.pem ca/issued.pem
	tar -xOf a.kit key.pem | cmp - pem/key.pem
	same "$(stat -c %a pem/key.pem)" 600
}

@test "export --public writes no key, and not beside one" {
	umask 022
	fl-keys issue ca gone -o gone.kit
	fl-keys revoke ca gone
	fl-keys issue ca a -o a.kit
	fl-keys export --public a.kit public
	same "$(stat -c '%n %a' public/* | xargs)" "public/ca.pem 644 public/cert.pem 644 public/crl.pem 644"
	cmp public/ca.pem ca/ca.pem
	cmp public/crl.pem ca/revoked.pem
	tar -xOf a.kit cert.pem | cmp - public/cert.pem
	fl-keys export a.kit all
	refuses 64 "all: holds a key.pem" fl-keys export --public a.kit all
}

@test "--superseded revokes what a later kit replaced, and says when that is nothing" {
	retire() { run -0 --separate-stderr fl-keys revoke ca a --superseded; }
	enrol a
	fl-keys issue ca b -o b.kit
	retire
	matches "$stderr" "fl-keys: a: nothing to revoke: no kit * is superseded*"
	enrol a --renew
	fl-keys sign ca a.request >repeated.reply
	retire
	same "$stderr" ""
	same "$(field ca status)" "status=revoked status=valid status=valid status=valid"
	cp ca/revoked.pem before.pem
	retire
	matches "$stderr" "*nothing to revoke*"
	cmp ca/revoked.pem before.pem
	fl-keys sign ca a.request --group narrow >narrow.reply
	retire
	same "$(field ca status)" "status=revoked status=valid status=revoked status=revoked status=valid"
	refuses 65 "issued no kit to c" fl-keys revoke ca c --superseded
	refuses 64 "list does not take --superseded" fl-keys list ca --superseded
}

@test "--superseded spares a kit whose successor has expired, or is for another role or rank" {
	for grant in rank=0 rank=1 role=admin valid=0; do fl-keys issue ca a "--$grant" -o a.kit; done
	run -0 --separate-stderr fl-keys revoke ca a --superseded
	matches "$stderr" "*nothing to revoke*3 kits stay valid*"
	same "$(field ca status)" "status=valid status=valid status=valid status=expired"
}

@test "damage to a kit or a CA is named" {
	for name in a b; do fl-keys issue ca $name -o $name.kit; done
	head -c 1800 a.kit >cut.kit
	refuses 65 "cut.kit: the kit is cut short" fl-keys list cut.kit
	tar -xf a.kit
	tar -xf b.kit key.pem
	tar -cf mixed.kit format -- *.pem
	refuses 65 "mixed.kit: the kit's key.pem is missing or damaged" fl-keys list mixed.kit
	cp key.pem ca
	refuses 65 "ca/key.pem: damaged" fl-keys issue ca c -o c.kit
}

@test "version 1 of a kit and of a CA opens, and a newer one is refused by name" {
	cp -r "$DATA/formats/ca-1" "$DATA/formats/site-1.kit" .
	same "$(field site-1.kit name,role,rank)" "name=sample role=site rank=3"
	matches "$(field ca-1 name,status)" "name=sample status=* name=gone status=revoked"
	fl-keys sign ca-1 "$DATA/formats/request-1.pem" >reply
	same "$(field reply name)" name=newcomer
	echo format=flpipe-ca version=2 >ca-1/format
	refuses 65 "version 2 of flpipe-ca needs a newer flpipe" fl-keys list ca-1
	echo format=flpipe-kit version=2 >format
	tar -cf new.kit format
	refuses 65 "new.kit: version 2 of flpipe-kit needs a newer flpipe" fl-keys list new.kit
}

@test "mistakes on the command line issue nothing" {
	refuses 64 "say what to do: init, issue" fl-keys
	refuses 64 "issue needs CA NAME -o KIT" fl-keys issue ca a
	refuses 64 "request does not take --role" fl-keys request a --role admin -o a.kit
	refuses 64 "--host needs --role server" fl-keys issue ca a --host a -o a.kit
	refuses 64 "--host: a:1 is not" fl-keys issue ca a --role server --host a:1 -o a.kit
	refuses 64 "a b: not a host name, so give --host" fl-keys issue ca "a b" --role server -o a.kit
	run ! fl-keys issue ca a -o nowhere/a.kit
	same "$(fl-keys list ca)" ""
}

@test "a wildcard that can match no host is refused" {
	fl-keys init wild
	for host in '*.lan' '*.my_lab.org' '*.example.org.' '*.-a.org'; do
		refuses 64 "would match no host" fl-keys issue wild hub --role server --host "$host" -o hub.kit
	done
	fl-keys issue wild hub --role server --host '*.lab.lan' -o hub.kit
	tar -xOf hub.kit cert.pem | openssl x509 -noout -checkhost a.lab.lan | grep -q "does match"
}

@test "a revocation list names its authority's key, as strict verifiers demand" {
	fl-keys init strict
	key_id() { grep -A 1 "$1 Key Identifier" | tail -n 1 | sed 's/keyid://' | xargs; }
	same "$(openssl crl -in strict/revoked.pem -noout -text | key_id Authority)" \
		"$(openssl x509 -in strict/ca.pem -noout -text | key_id Subject)"
}
