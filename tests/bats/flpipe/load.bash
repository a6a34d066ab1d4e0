# BATS helpers for people who test their trainers and their rounds. See flpipe-bats(7).

# Give the test a state of its own, and hide the user's server, kit and proxy from it.
fl_setup() {
	unset FL_SERVER FL_GROUP FL_RANK FL_SIZE FL_KIT FL_PROXY
	export FL_STATE=$BATS_TEST_TMPDIR/fl.state
}

# End whatever fl_spawn, fl_start_server and fl_start_site started.
fl_teardown() {
	local pid birth
	[[ -e $BATS_TEST_TMPDIR/spawned ]] || return 0
	while read -r pid birth; do
		case $(_fl_birth "$pid") in
		'') ;;                                             # It has ended; its children may live.
		"$birth") kill -KILL "$pid" 2>/dev/null || true ;; # It may have no group yet.
		*) continue ;;                                     # The id is now another's.
		esac
		kill -KILL -- "-$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done <"$BATS_TEST_TMPDIR/spawned"
}

# fl_spawn COMMAND...: start it in a process group of its own. Its id is $!.
fl_spawn() {
	setsid "$@" 3>&- &
	_fl_adopt $!
}

_fl_adopt() { echo "$1 $(_fl_birth "$1")" >>"$BATS_TEST_TMPDIR/spawned"; }

# _fl_birth PID: when it started, or nothing if it has gone. A busy machine reuses ids within a test.
_fl_birth() {
	local stat fields
	read -r stat 2>/dev/null <"/proc/$1/stat" || return 0
	IFS=' ' read -ra fields <<<"${stat##*) }"
	echo "${fields[19]}"
}

# fl_eventually COMMAND...: wait until it succeeds.
fl_eventually() {
	local deadline=$((SECONDS + ${FL_BATS_PATIENCE:-60}))
	until "$@"; do
		((SECONDS <= deadline)) || _fl_fail "never came true: $*" || return
		sleep 0.02
	done
}

# fl_start_server [OPTION]...: return once it listens at FL_SERVER. Its id is FL_SERVER_PID.
fl_start_server() {
	local ready=$BATS_TEST_TMPDIR/fl.ready
	rm -f "$ready"
	export FL_SERVER=$BATS_TEST_TMPDIR/fl.sock
	fl_spawn fl-serve --listen "$FL_SERVER" --ready-file "$ready" "$@"
	FL_SERVER_PID=$!
	fl_eventually _fl_is_ready_or_dead "$ready" "$FL_SERVER_PID" || return
	[[ -e $ready ]] || _fl_fail "fl-serve ended before it was ready"
}

_fl_is_ready_or_dead() { [[ -e $1 ]] || ! kill -0 "$2" 2>/dev/null; }

# fl_start_site ID [OPTION]... -- TRAINER...: return once the server at FL_SERVER has it online.
fl_start_site() {
	fl_spawn fl-site --name "$1" --dir "$BATS_TEST_TMPDIR/$1.site" "${@:2}"
	FL_SITE_PID=$!
	fl_eventually _fl_is_online_or_dead "$1" "$FL_SITE_PID" || return
	kill -0 "$FL_SITE_PID" 2>/dev/null || _fl_fail "fl-site ended before it was online"
}

_fl_is_online_or_dead() {
	fl-status --server "$FL_SERVER" --format tsv --fields id,connected |
		grep -Fx -- "$1"$'\tyes' >/dev/null || ! kill -0 "$2" 2>/dev/null
}

# fl_issue_kits ADMIN SITE...: make ./ca, and NAME.kit for each name.
fl_issue_kits() {
	local name
	fl-keys init ca && fl-keys issue ca "$1" --role admin -o "$1.kit" || return
	for name in "${@:2}"; do fl-keys issue ca "$name" -o "$name.kit" || return; done
}

# fl_assert_models A B [TOLERANCE]: the same tensors and values, in whatever formats.
fl_assert_models() {
	fl-model diff "$1" "$2" ${3:+--tolerance "$3"} >&2 ||
		_fl_fail "$1 and $2 are not the same${3:+ within $3}"
}

# fl_check_trainer [OPTION]... ID MODEL TRAINER...: have it train, and evaluate what it trained.
# The judge is fl-run itself. FL_TRAINED is then the new model, and FL_REPORT the training's record.
fl_check_trainer() {
	local evaluates=yes folder options=()
	while [[ $1 == --no-evaluate || $1 == --resident || $1 == --param=* ]]; do
		if [[ $1 == --no-evaluate ]]; then evaluates=''; else options+=("$1"); fi
		shift
	done
	[[ $# -ge 3 && $1 != --* ]] ||
		_fl_fail "usage: fl_check_trainer [--no-evaluate] [--resident] [--param=KEY=VALUE]... ID MODEL TRAINER..." ||
		return
	folder=$(mktemp -d "$BATS_TEST_TMPDIR/trainer.XXXXXX") || return

	fl-register --no-sync --state "$folder/state" --input-format ids <<<"$1" || return
	_fl_run "$folder" --rounds 1 --all --model "$2" "${options[@]}" -- "${@:3}" || return
	for FL_TRAINED in "$folder"/last*; do :; done
	FL_REPORT=$(fl-feedback --state "$folder/state" --round 1 --close /dev/null) || return
	[[ $FL_REPORT == *" samples="* ]] ||
		_fl_fail "the report has no samples, so the model has no weight: $FL_REPORT" || return
	! fl-model diff --tolerance 0 "$2" "$FL_TRAINED" >/dev/null ||
		_fl_fail "the trainer gave the model back unchanged" || return
	[[ -z $evaluates ]] || _fl_check_evaluation "$folder" "${options[@]}" -- "${@:3}"
}

_fl_check_evaluation() {
	_fl_run "$1" --workflow evaluate --model "$FL_TRAINED" "${@:2}" || return
	awk -F '\t' 'NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
		END { exit ($column["loss"] $column["metric"]) == "" }' "$1/evaluation.tsv" ||
		_fl_fail "the evaluation reported neither loss nor metric"
}

# _fl_run FOLDER OPTION...: BATS removes the folder, so a failure shows the trainer's log at once.
_fl_run() {
	fl-run --no-sync --state "$1/state" --out "$1" "${@:2}" 3>&- && return
	tail -n 30 "$1"/logs/*.log >&2
	return 1
}

_fl_fail() {
	echo "$1" >&2
	return 1
}
