# A server, sites and runs for the tests of fl-site and the mailboxes.
# shellcheck disable=SC2034 # The tests read these variables.

# shellcheck source=endings.bash
source "${BASH_SOURCE[0]%/*}/endings.bash"

declare -gA SITE_PID

# ./add N adds N to each number of the model. ID.hook, if there is one, runs inside it first.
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

# end PID [SIGNAL]: and wait until it has gone.
end() {
	kill "-${2:-KILL}" "$1"
	wait "$1" 2>/dev/null || true
}

# serve_tls NAME...: on loopback, with kits for the hub, the admin "lead" and these sites.
serve_tls() {
	issue "$@"
	fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	serve --listen 127.0.0.1:0 --kit hub.kit
	TLS=$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
}

issue() {
	local name
	fl-keys init ca
	fl-keys issue ca lead --role admin -o lead.kit
	for name; do fl-keys issue ca "$name" -o "$name.kit"; done
}

# site_command ID OPTION...: the site adds 1, 10, 100 or 1000 by its id. It uses ID.kit if there is one.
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

sites() {
	local id
	for id; do site "$id"; done
	for id; do eventually server_shows "id=$id online=yes connected=yes"; done
}

run_command() {
	RUN=(fl-run --no-sync --server "$FL_SERVER" "$@")
	[[ ! -e lead.kit ]] || RUN+=(--kit lead.kit)
}

# train OPTION...: a run from first.txt into out/.
train() {
	run_command --model first.txt --out out "$@"
	"${RUN[@]}"
}

start_training() {
	run_command --model first.txt --out out "$@"
	spawn "${RUN[@]}" 2>>run.err
	RUN_PID=$!
}

server_shows() { fl-status --server "$FL_SERVER" | grep -- "$1" >/dev/null; }

# item PATTERN: the spool's files whose first line matches.
item() {
	local file
	for file in spool/mail/items/*; do
		if head -n 1 "$file" 2>/dev/null | grep -q -- "$1"; then echo "$file"; fi
	done | grep .
}

# has_orders ID: a task waits for it. The spool shows a letter before the server has filed it, and
# after it was acknowledged, so the two must agree.
has_orders() {
	local letters filed
	letters=$(item " letter=") && item "to=$1 letter=orders .*encloses=" >/dev/null || return
	filed=$(fl-status --server "$FL_SERVER" | sed -n 's/^kind=run .* letters=\([0-9]*\).*/\1/p' | paste -sd +)
	[[ $(item " letter=") == "$letters" ]] && (($(wc -l <<<"$letters") == ${filed:-0}))
}

# tick ID: wait for its next task, and do it.
tick() {
	eventually has_orders "$1"
	once "$@"
}

# outcomes ROUND: "ID=STATUS" for each report in the state.
outcomes() {
	grep "^@=report round=$1 " fl.state | sed -E 's/.* id=([^ ]*) status=([^ ]*).*/\1=\2/' |
		sort -u | xargs
}

is_gone() { ! kill -0 "$1" 2>/dev/null; }
is_empty() { [[ -z $(find "$1" -type f 2>/dev/null) ]]; }
