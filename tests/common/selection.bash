# What the tests of the registry and of selection share.

# clients COUNT [FIELDS]: register the ids from 1 to COUNT.
clients() { seq "$1" | sed "s/.*/id=& ${2-}/" | fl-register; }

# table COMMAND...: print COMMAND's records as TSV, without the header.
table() { "$@" --format tsv | tail -n +2; }

# line COMMAND...: print COMMAND's output on one line.
line() { "$@" | paste -sd ' '; }

# client ID KEYS [OPTION...]: print these fields of the client.
client() { fl-register --list --where "id=$1" --fields "$2" "${@:3}"; }

# figures ROUND KEYS: print these fields of the round.
figures() { fl-status --rounds --fields "$2" | sed -n "$1p"; }

# agree GOT WANTED: the two TSV files must be equal and not empty. Numbers may differ by a part in 1e9.
agree() {
	same "$(wc -l <"$1") rows" "$(wc -l <"$2") rows"
	paste "$1" "$2" | awk -F '\t' '
		function abs(x) { return x < 0 ? -x : x }
		{
			for (i = 1; i <= NF / 2; i++) {
				a = $i; b = $(i + NF / 2)
				if (a b ~ /^[-0-9.e]+$/ && a != "" && b != "" ? abs(a - b) > 1e-9 * abs(b) : a != b) {
					print "row " NR ", cell " i ": got " a ", wanted " b
					bad = 1
				}
			}
		}
		END { exit bad || NR == 0 || NF % 2 }'
}

# unchanged COMMAND...: COMMAND must succeed, and leave the state's bytes as they were.
unchanged() {
	cp fl.state "$BATS_TEST_TMPDIR/before"
	"$@"
	cmp fl.state "$BATS_TEST_TMPDIR/before"
}
