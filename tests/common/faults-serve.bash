# The checks of tests/faults/commands.bats, for the server. A caller must hear why the disk failed,
# and the server must acknowledge nothing until it would survive a power cut.
# shellcheck disable=SC2016 # The views and the callers are scripts.
# shellcheck source=mail.bash
source "${BASH_SOURCE[0]%/*}/mail.bash"

export DISK_ACK='kind=(commit|open|forgot)|status=(stored|duplicate|done)'
export DISPOSABLE='/\.part\.|/mail/parts|\.gone$|/ready$'

setup() {
	enter_scratch
	SERVE=(fl-serve -q --listen "$BATS_TEST_TMPDIR/fl.sock" --spool spool)
}

# survives VIEW CALLER OPTION...: fail each of the server's writes while the script CALLER runs.
# The caller's own writes do not fail. tests/faults/try explains VIEW.
survives() {
	"$ROOT/tests/faults/try" "$1" "${SERVE[@]}" "${@:3}" -- env -u LD_PRELOAD bash -ec "$2"
}

before() { "${SERVE[@]}" -- bash -ec "$1"; }

gather() {
	echo "echo $1 | fl-allgather --connect-timeout 0 --group g --seq $1 --rank 0 --size 1 -"
}

# script NAME FIELDS LINE...: write the lines to the file NAME, and print a CALLER that sends them.
script() {
	printf '%s\n' "kind=mailbox wire=1 $2" "await open" "${@:3}" >"$1"
	echo "(exec -a fl-probe mail-probe --connect-timeout 0 <$1 >/dev/null)"
}

# held NAME: print a VIEW that shows the payload of the newest item of that name.
held() { echo "grep -sl '=$1 ' spool/mail/items/* | sort -V | tail -n 1 | xargs -r tail -n 1; echo"; }

try_first_result() {
	survives 'cksum spool/groups/g/1' "$(gather 1)" --ready-file ready
}

try_displacing_result() {
	before "$(gather 1); $(gather 2)"
	: >spool/groups/g/1.gone
	rm spool/groups/g/1
	survives 'cd spool/groups/g; cksum 3; [[ -e 2.gone ]] || [[ -s 2 && -e 1.gone ]]; echo $?' \
		"$(gather 3)" --retain 1
}

try_replaced_letter() {
	before "$(script first "$R" "$(put 'to=a letter=orders' old)")"
	survives "cat spool/mail/runs/r; $(held orders)" \
		"$(script second "$R" "$(put 'to=a letter=orders' new)")"
}

try_ended_run() {
	before "$(script first "$R" "$(put 'to=a letter=orders' old)")"
	survives 'cat spool/mail/runs/r; [[ -e spool/mail/items/1 ]] || grep -q ended=yes spool/mail/runs/r; echo $?' \
		"$(script second "$R" kind=end 'await reply')"
}

try_site_that_retries() {
	before "$(script first "$R")"
	site=$(script second 'site=a token=0000000000000001' "$(put model=m bytes)")
	survives "cat spool/mail/sites/a; fl-register --count 2>&- | grep -c 1; $(held m)" \
		"$site 2>/dev/null || $site" -s fl.state
}

try_forgetting() {
	before "$(gather 1); $(script first "$R"); $(script second 'site=a token=0000000000000001')"
	export MUST_GO='/(groups/g|runs/r|sites/a)$'
	survives 'for path in groups/g mail/runs/r mail/sites/a; do ls -d spool/$path; done' '
		for name in group=g run=r site=a; do
			said=$(fl-serve --connect-timeout 0 --forget $name 2>&1) || (($? == 1)) ||
				{ echo "$said" >&2; exit 74; }
		done'
}
