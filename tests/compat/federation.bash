# A server, the sites a, b and c, and a run of each workflow, with a version for each part.
# shellcheck disable=SC2034 # The tests read these variables.
# shellcheck source=versions.bash
source "${BASH_SOURCE[0]%/*}/versions.bash"
# shellcheck source=../common/sites.bash
source "${BASH_SOURCE[0]%/*}/../common/sites.bash"

declare -gA OPTIONS_OF=(
	[fedavg]="--rounds 3 --model first.txt --optimizer adam --best max"
	[cyclic]="--rounds 2 --start a --clip 50"
	[swarm]="--rounds 2 --model first.txt --op median --best min"
	[evaluate]="--model first.txt --site-models"
)

# make_kits VERSION: from here on, all speak TLS on loopback.
make_kits() {
	with "$1" issue a b c
	with "$1" fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
}

# start_server VERSION: sites and runs are to call it at HUB.
start_server() {
	local tls=()
	[[ ! -e hub.kit ]] || tls=(--listen 127.0.0.1:0 --kit hub.kit)
	with "$1" serve "${tls[@]}"
	is_version "$1" "$FL_SERVER_PID"
	HUB=$(tail -n 1 "$BATS_TEST_TMPDIR/fl.ready")
}

# start_sites A B C: their versions.
start_sites() {
	local -A version=([a]=$1 [b]=$2 [c]=$3)
	local id own=500
	for id in a b c; do
		echo $((own++)) >"$id.txt"
		with "${version[$id]}" site "$id" --server "$HUB" --model "$id.txt"
	done
	for id in a b c; do
		eventually server_shows "id=$id online=yes connected=yes"
		is_version "${version[$id]}" "${SITE_PID[$id]}"
	done
}

# plan WORKFLOW OPTION...: RUN is its command. The results go to out/WORKFLOW.
plan() {
	local options
	read -ra options <<<"${OPTIONS_OF[$1]}"
	FL_SERVER=$HUB run_command --workflow "$1" --sites a,b,c --out "out/$1" "${options[@]}" "${@:2}"
}

# collect WORKFLOW: put the results that the sites were sent beside the run's own.
collect() {
	local file
	[[ $1 != evaluate ]] || return 0
	for file in ./?.site/*.txt; do mv "$file" "out/$1/$(tr / - <<<"${file#./}")"; done
}

# The release, undisturbed and with plain sockets, leaves what every test must end with in CALM.
CALM=$BATS_FILE_TMPDIR/work
setup_file() {
	local BATS_TEST_TMPDIR=$BATS_FILE_TMPDIR workflow
	setup
	start_server old
	start_sites old old old
	for workflow in "${!OPTIONS_OF[@]}"; do
		plan "$workflow"
		with old "${RUN[@]}"
		collect "$workflow"
		mkdir "$workflow.calls"
		mv ./?.calls "$workflow.calls"
	done
}

teardown_file() { BATS_TEST_TMPDIR=$BATS_FILE_TMPDIR end_spawned; }

# ends_calmly VERSION WORKFLOW OPTION...: the run says nothing, and ends with the release's files.
ends_calmly() {
	plan "${@:2}"
	run -0 with "$1" "${RUN[@]}"
	same "$output" ""
	collect "$2"
	diff -r "$CALM/out/$2" "out/$2"
}
