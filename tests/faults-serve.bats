#!/usr/bin/env bats
# As faults.bats, for the server. A caller hears the cause, and no answer that promises something
# leaves before that would outlast a power cut. tests/slow has the other ways to fail.
# shellcheck disable=SC2016 # The views and the callers are scripts.
load helpers

export DISK_ACK='kind=(commit|open|forgot)|status=(stored|duplicate|done)'
export DISPOSABLE='/\.part\.|/mail/parts|\.gone$|/ready$'
R='run=r token=0000000000000007'

setup() {
	enter_scratch
	SERVE=(fl-serve -q --listen "$BATS_TEST_TMPDIR/fl.sock" --spool spool)
}

# survives VIEW CALLER OPTION...: the caller's own disk is sound.
survives() {
	"$ROOT/tests/faults/try" "$1" "${SERVE[@]}" "${@:3}" -- env -u LD_PRELOAD bash -ec "$2"
}

before() { "${SERVE[@]}" -- bash -ec "$1"; }

gather() {
	echo "echo $1 | fl-allgather --connect-timeout 0 --group g --seq $1 --rank 0 --size 1 -"
}

# talk NAME FIELDS LINE...: a caller, whose lines are kept in the file NAME.
talk() {
	printf '%s\n' "kind=mailbox wire=1 $2" "await open" "${@:3}" >"$1"
	echo "(exec -a fl-probe mail-probe --connect-timeout 0 <$1 >/dev/null)"
}

about() { echo "length=${#1} xxh3=$(printf %s "$1" | mail-probe --sum)"; }
put() { printf 'kind=put %s %s %s\t%s\nawait reply' "$R" "$1" "$(about "$2")" "$2"; }

# held NAME: a view of the newest item of that name.
held() { echo "grep -sl '=$1 ' spool/mail/items/* | sort -V | tail -n 1 | xargs -r tail -n 1; echo"; }

@test "a first result, in a new spool, with a ready file" {
	survives 'cksum spool/groups/g/1' "$(gather 1)" --ready-file ready
}

@test "a result that displaces an old one, whose number never looks unused" {
	before "$(gather 1); $(gather 2)"
	: >spool/groups/g/1.gone
	rm spool/groups/g/1
	survives 'cd spool/groups/g; cksum 3; [[ -e 2.gone ]] || [[ -s 2 && -e 1.gone ]]; echo $?' \
		"$(gather 3)" --retain 1
}

@test "a run's opening, and a letter in place of another" {
	before "$(talk first "$R" "$(put 'to=a letter=orders' old)")"
	survives "cat spool/mail/runs/r; $(held orders)" \
		"$(talk second "$R" "$(put 'to=a letter=orders' new)")"
}

@test "a run's end, which clears its letters only once it is on record" {
	before "$(talk first "$R" "$(put 'to=a letter=orders' old)")"
	survives 'cat spool/mail/runs/r; [[ -e spool/mail/items/1 ]] || grep -q ended=yes spool/mail/runs/r; echo $?' \
		"$(talk second "$R" kind=end 'await reply')"
}

@test "a site's arrival and its model, when it tries again at the same server" {
	before "$(talk first "$R")"
	site=$(talk second 'site=a token=0000000000000001' "$(put model=m bytes)")
	survives "cat spool/mail/sites/a; fl-register --count 2>&- | grep -c 1; $(held m)" \
		"$site 2>/dev/null || $site" -s fl.state
}

@test "a group, a run and a site that are forgotten" {
	before "$(gather 1); $(talk first "$R"); $(talk second 'site=a token=0000000000000001')"
	export MUST_GO='/(groups/g|runs/r|sites/a)$'
	survives 'for path in groups/g mail/runs/r mail/sites/a; do ls -d spool/$path; done' '
		for name in group=g run=r site=a; do
			said=$(fl-serve --connect-timeout 0 --forget $name 2>&1) || (($? == 1)) ||
				{ echo "$said" >&2; exit 74; }
		done'
}
