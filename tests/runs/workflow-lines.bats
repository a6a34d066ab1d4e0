#!/usr/bin/env bats
# Every line that each workflow leaves behind: its messages, its tasks, its state and its files.
# A run that one version began is finished by the next, so a change here is a change of format.
# The lines are in tests/data/workflows/, and FL_PIN=1 writes them anew.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

# In round 2, b fails until it is mended. In round 3, c fails for good.
prepare() {
	VENUE=$1
	trainer <<-'END'
		echo "$FL_TASK round=$FL_ROUND rounds=$FL_ROUNDS id=$FL_ID model=${FL_MODEL##*/}" >>given
		[ "$FL_ID$FL_ROUND" != b2 ] || [ -e mended ] || exit 1
		[ "$FL_ID$FL_ROUND" != c3 ] || exit 3
		size=$(echo "$FL_ID" | tr abcd 1258)
		report="samples=$size duration=$size loss=0.$size metric=$((FL_ROUND % 3)) colour=red"
	END
	echo 500 >b.txt
	case $VENUE in
	local) COMMAND=(fl-run --own-model '{id}.txt') ;;
	simulated)
		COMMAND=(fl-run --own-model '{id}.txt' --simulate)
		printf 'id=%s duration=%s\n' a 30 b 20 c 10 d 40 | fl-register
		;;
	sites) prepare_sites ;;
	esac
}

# a, b and c are there, and d has gone. What fl-run sends is read from its system calls.
prepare_sites() {
	local id own
	strace -qq -o /dev/null true || skip "needs ptrace"
	fl_start_server -q --no-sync
	for id in a b c d; do
		own=()
		[[ ! -e $id.txt ]] || own=(--model "$id.txt")
		spawn fl-site --name "$id" "${own[@]}" --no-sync -- ./train 2>>sites.log
		eventually shows "id=$id online=yes connected=yes"
	done
	kill -KILL $!
	falls_silent d
	eventually shows "id=d online=no"
	# The leak checker cannot work under strace.
	COMMAND=(env "ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0"
		strace -qq -o sent -s 65536 -e 'trace=sendmsg,sendto,write,writev' fl-run --server "$FL_SERVER")
}

shows() { fl-status --server "$FL_SERVER" | grep -- "$1" >/dev/null; }

# step STATUS OPTION...: run fl-run, and add what it printed and asked for to ./lines.
step() {
	local trainer=(-- ./train)
	[[ $VENUE != sites ]] || trainer=()
	: >given
	run --separate-stderr "-$1" "${COMMAND[@]}" --no-sync --out out "${@:2}" "${trainer[@]}"
	{
		echo "# fl-run ${*:2}"
		[[ -z $output ]] || printf 'stdout: %s\n' "${lines[@]}"
		# shellcheck disable=SC2154 # `run` sets them.
		[[ -z $stderr ]] || printf 'stderr: %s\n' "${stderr_lines[@]}"
		echo "status: $status"
		if [[ $VENUE == sites ]]; then
			sort given
			tasks_sent
		else
			cat given
		fi
	} >>lines
}

# Each task of the orders on one line, with " | " before each of its inputs. There may be none.
tasks_sent() {
	{ grep -o '\\ntask=[0-9.]* bytes=.*\\n"' sent || (($? == 1)); } |
		sed 's/^\\n//; s/\\n"$//; s/\\ntask=/\ntask=/g; s/\\n/ | /g; s/\\"/"/g' | sort -u
}

# Results that come side by side are recorded in whatever order and batches they arrive in, so
# each stretch of them is sorted and joined. The turns of a cyclic pass are left as they are.
state_lines() {
	sed -E 's/^(@=commit) .*/\1/; s/ token=[0-9a-f]+/ token=*/' fl.state | awk -v workflow="$1" '
		workflow != "cyclic" && /^@=(report|note name="cell) / { print | "sort"; held = 0; open = 1; next }
		open && /^@=commit/ { held = 1; next }
		open { close("sort"); if (held) print "@=commit"; open = held = 0 }
		{ print; fflush() }
		END { close("sort"); if (held) print "@=commit" }'
}

# A simulation's times are its own, so they stay.
mask_times() {
	if [[ $VENUE == simulated ]]; then cat; else sed -E 's/ (opened|closed|sent|received)=[0-9.]+/ \1=*/g'; fi
}

# Every name, and the text of each model or table.
files() {
	local file
	find out -mindepth 1 | sort | while read -r file; do
		echo "$file"
		[[ $file != *.txt && $file != *.tsv ]] || sed 's/^/\t/' "$file"
	done
	[[ $VENUE != sites ]] || find ./?.site -maxdepth 1 -name '*.txt' -exec grep -H . {} + | sort
}

# is_as_pinned WORKFLOW
is_as_pinned() {
	local pinned=$DATA/workflows/$1-$VENUE.txt
	fl-status --rounds >rounds
	{
		echo "# The state"
		state_lines "$1" | mask_times
		echo "# fl-status --rounds"
		mask_times <rounds
		echo "# The files"
		files
	} >>lines
	[[ -z ${FL_PIN-} ]] || cp lines "$pinned"
	diff -u "$pinned" lines
}

# stop_and_go OPTION...: b stops the run; it goes on without c; then nothing is left to do.
stop_and_go() {
	step 75 --sites a,b,c --rounds 3 "$@"
	touch mended
	step 0 --sites a,b,c --rounds 3 "$@" --quorum 2
	step 0 --sites a,b,c --rounds 3 "$@" --quorum 2
}

fedavg() {
	prepare "$1"
	stop_and_go --model zero.txt --optimizer adam --best max --save-every 2
	# d is named from here on. At sites it is gone, and in a simulation it is too slow.
	local more=(--quorum 3)
	[[ $VENUE != simulated ]] || more=(--fastest 3)
	step 0 --sites a,b,c,d --rounds 4 --model zero.txt --optimizer adam --best max "${more[@]}"
	is_as_pinned fedavg
}

cyclic() {
	prepare "$1"
	stop_and_go --workflow cyclic --start b --order random --clip 50
	is_as_pinned cyclic
}

# At sites, d is drawn to reduce though it is gone, and another takes over.
swarm() {
	prepare "$1"
	stop_and_go --workflow swarm --model zero.txt --op median --best min --aggregators a,c,d
	is_as_pinned swarm
}

# Only b has a model of its own.
evaluate() {
	local options=(--workflow evaluate --sites "a,b,d" --model zero.txt --model one.txt --site-models)
	prepare "$1"
	echo 1 >one.txt
	step 75 "${options[@]}"
	touch mended
	step 0 "${options[@]}" --quorum 0
	is_as_pinned evaluate
}

export LC_ALL=C

@test "fedavg leaves its pinned lines here" { fedavg local; }
@test "fedavg leaves its pinned lines in a simulation" { fedavg simulated; }
@test "fedavg leaves its pinned lines at sites" { fedavg sites; }
@test "cyclic leaves its pinned lines here" { cyclic local; }
@test "cyclic leaves its pinned lines in a simulation" { cyclic simulated; }
@test "cyclic leaves its pinned lines at sites" { cyclic sites; }
@test "swarm leaves its pinned lines here" { swarm local; }
@test "swarm leaves its pinned lines in a simulation" { swarm simulated; }
@test "swarm leaves its pinned lines at sites" { swarm sites; }
@test "evaluate leaves its pinned lines here" { evaluate local; }
@test "evaluate leaves its pinned lines at sites" { evaluate sites; }
