# A server, sites and runs for the tests of fl-site and the mailboxes.
# shellcheck disable=SC2034 # The tests read these variables.

# shellcheck source=endings.bash
source "${BASH_SOURCE[0]%/*}/endings.bash"

declare -gA SITE_PID

# The trainer ./add N adds N to each number of the model. It first sources ID.hook, if there is one.
setup() {
	enter_scratch
	cat >add <<'END'
#!/bin/sh
echo "$FL_TASK $FL_ROUND" >>"$FL_ID.calls"
[ ! -e "$FL_ID.hook" ] || . "./$FL_ID.hook"
[ "$FL_TASK" != train ] || awk -v n="$1" '{ printf "%.12g\n", $1 + n }' "$FL_MODEL" >"$FL_OUTPUT"
echo "samples=1 metric=$(head -n 1 "$FL_MODEL")"
END
	chmod +x add
	echo 0 >first.txt
}

serve() { fl_start_server --no-sync --spool spool "$@" 2>>serve.log; }

# end PID [SIGNAL]: signal the process, and wait until it has gone.
end() {
	kill "-${2:-KILL}" "$1"
	wait "$1" 2>/dev/null || true
}

# serve_tls NAME...: issue kits for the hub, the admin "lead" and these sites, and serve at $TLS too.
serve_tls() {
	issue "$@"
	fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	serve --listen 127.0.0.1:0 --kit hub.kit
	TLS=$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
}

issue() { fl_issue_kits lead "$@"; }

# site_command ID OPTION...: set COMMAND to a site that adds 1, 10, 100 or 1000 if ID is a, b, c or d.
# The site uses ID.kit if there is one.
site_command() {
	local -A amounts=([a]=1 [b]=10 [c]=100 [d]=1000)
	COMMAND=(fl-site --no-sync --name "$1" "${@:2}")
	[[ ! -e $1.kit ]] || COMMAND+=(--kit "$1.kit")
	COMMAND+=(-- ./add "${amounts[$1]:-0}")
}

site() {
	site_command "$@"
	spawn "${COMMAND[@]}" 2>>"$1.err"
	SITE_PID[$1]=$!
}

once() {
	site_command "$@" --once
	"${COMMAND[@]}"
}

# sites ID...: start them one at a time, since a run registers sites in the order that they connected.
sites() {
	local id
	for id; do
		site "$id"
		eventually server_shows "id=$id online=yes connected=yes"
	done
}

run_command() {
	RUN=(fl-run --no-sync --server "$FL_SERVER" "$@")
	[[ ! -e lead.kit ]] || RUN+=(--kit lead.kit)
}

# train OPTION...: run fl-run through the server, from first.txt or FIRST into out/.
train() {
	run_command --model "${FIRST-first.txt}" --out out "$@"
	"${RUN[@]}"
}

start_training() {
	run_command --model "${FIRST-first.txt}" --out out "$@"
	spawn "${RUN[@]}" 2>>run.err
	RUN_PID=$!
}

server_shows() { fl-status --server "$FL_SERVER" | grep -- "$1" >/dev/null; }

# item PATTERN: print the spool's items whose first line matches, and fail if there are none.
item() {
	local file
	for file in spool/mail/items/*; do
		if head -n 1 "$file" 2>/dev/null | grep -q -- "$1"; then echo "$file"; fi
	done | grep .
}

# rewrite_item PATTERN SED: change an item's payload as a dishonest server could, checksum and all.
rewrite_item() {
	local file head
	end "$FL_SERVER_PID" TERM
	file=$(item "$1")
	head=$(head -n 1 "$file")
	tail -n +2 "$file" | sed "$2" >payload
	echo "${head% length=*} length=$(wc -c <payload) xxh3=$(mail-probe --sum <payload) ${head##* }" | cat - payload >"$file"
	serve
}

# has_orders ID: true if a task waits for the site. A letter's file appears before the server counts
# the letter, and stays briefly after it is acknowledged, so the files must match the server's count.
has_orders() {
	local letters filed
	letters=$(item " letter=") && item "to=$1 letter=orders .*encloses=" >/dev/null || return
	filed=$(fl-status --server "$FL_SERVER" | sed -n 's/^kind=run .* letters=\([0-9]*\).*/\1/p' | paste -sd +)
	[[ $(item " letter=") == "$letters" ]] && (($(wc -l <<<"$letters") == ${filed:-0}))
}

# tick ID: wait for the site's next task, and do it with fl-site --once.
tick() {
	eventually has_orders "$1"
	once "$@"
}

# outcomes ROUND: print "ID=STATUS" for each of the round's reports.
outcomes() {
	grep "^@=report round=$1 " fl.state | sed -E 's/.* id=([^ ]*) status=([^ ]*).*/\1=\2/' |
		sort -u | xargs
}

is_gone() { ! kill -0 "$1" 2>/dev/null; }
is_empty() { [[ -z $(find "$1" -type f 2>/dev/null) ]]; }
