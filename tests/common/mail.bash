# Functions that send hand-written lines to the server's mailboxes.

R="run=r token=0000000000000007"

# coordinator LINE... and caller ID LINE...: open the mailbox of run r or of site ID, send the lines,
# and print the server's answers after kind=open.
coordinator() { talk "$R" "$@"; }
caller() { talk "site=$1 token=0000000000000001" "${@:2}"; }

talk() {
	printf '%s\n' "kind=mailbox wire=1 $1" "await open" "${@:2}" | mail-probe 2>&1 |
		sed '/^kind=open/d; /^kind=site/d; s/ xxh3=[0-9a-f]*//; s/ run=r token=0*7//'
}

# about TEXT: print the fields that announce TEXT as a payload.
about() { echo "length=${#1} xxh3=$(printf %s "$1" | mail-probe --sum)"; }
put() { printf 'kind=put %s %s %s\t%s\nawait reply' "$R" "$1" "$(about "$2")" "$2"; }
