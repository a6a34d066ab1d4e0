# Trying fl-run's features together. Each combination must work, or be refused before any training
# with 64 and a message that names two of its features.
# shellcheck disable=SC2016 # The hooks and the trainer expand their own variables.

# shellcheck source=lora.bash
source "${BASH_SOURCE[0]%/*}/lora.bash"

# "KIND OPTION...". A combination has at most one feature of each kind. SITES stands for a server
# whose sites have one-shot trainers, unless the combination has one with resident trainers.
FEATURES=(
	'workflow --workflow=fedbuff'
	'workflow --workflow=cyclic'
	'workflow --workflow=swarm'
	'workflow --workflow=evaluate'
	'workflow --workflow=cyclic --unattended SITES'
	'workflow --workflow=swarm --unattended SITES'
	'trainer --resident'
	'trainer --simulate'
	'trainer SITES'
	'trainer --server=./resident.sock'
	'rule --op=sum'
	'rule --op=min'
	'rule --op=xor'
	'rule --op=median'
	'rule --op=trimmed'
	'rule --op=krum'
	'rule --op=bulyan'
	'rule --op=lora'
	'rule --optimizer=adam'
	'rule --clip=0.5'
	'before --before=./before'
	'select --select=cat'
	'reduce --reduce=./reduce'
	'after --after=./after'
	'private --private SITES'
	'secure --secure SITES'
	'ledger --ledger=run/ledger --epsilon=1000 --delta=1e-5 --clip=0.5'
	'compress --compress=lossless'
	'compress --compress=4'
	'sign --sign'
	'sign --sign --keep-updates'
	'time --task-time=1h'
	'best --best=max'
)
# The options that change the model. Without the others, a run must end with the same one.
DECISIVE='--@(workflow|op|optimizer|clip)=*'

prepare_combinations() {
	local id seed=0
	for id in first a b c; do
		seed=$((seed + 1))
		make-model --seed $seed $id.safetensors w:F32:8x8
		make-model --seed $seed $id.npy w:I32:64
		adapter $id 1 '"lora_alpha": 1' $seed,2,3 1,$seed
	done
	cat >train <<'END'
#!/bin/sh
echo "$FL_ID" >>run/calls
case $FL_MODEL in *.safetensors) own=$FL_ID.safetensors ;; *.npy) own=$FL_ID.npy ;; *) own=$FL_ID ;; esac
[ "$FL_TASK" != train ] || fl-allreduce --no-sync "$FL_MODEL" "$own" -o "$FL_OUTPUT" 2>/dev/null || exit
echo "samples=2 metric=$FL_ROUND"
END
	printf '#!/bin/sh\n%s\n' 'echo lr=0.1' >before
	printf '#!/bin/sh\n%s\n' 'fl-allreduce --no-sync --from - -o "$FL_OUTPUT"' >reduce
	printf '#!/bin/sh\n%s\n' 'echo seen=1' >after
	chmod +x train before reduce after
	fl_issue_kits lead a b c
	fl-keys export --public lead.kit public
	start_sites one-shot -- ./train
	start_sites resident --resident -- "$ROOT/tests/common/resident" ./train
}

# start_sites NAME ARGUMENT...: serve the sites a, b and c at ./NAME.sock.
start_sites() {
	local id
	spawn fl-serve --no-sync --quiet --listen "./$1.sock" --spool "$1.spool" --ready-file "$1.ready"
	eventually test -e "$1.ready"
	for id in a b c; do
		FL_SERVER=./$1.sock fl_start_site $id --no-sync --dir "$1-$id" --kit $id.kit "${@:2}" 2>>sites.log
	done
}

# run_with OPTION...: do a new run in ./run, with its messages in run/errors.
run_with() {
	local model=first.safetensors rounds=(--rounds 2) trainer=(-- ./train)
	[[ $* != *--op=xor* ]] || model=first.npy
	[[ $* != *--op=lora* ]] || model=first
	[[ $* != *=evaluate* ]] || rounds=()
	[[ $* != *--resident* ]] || trainer=(-- "$ROOT/tests/common/resident" ./train)
	[[ $* != *--server* ]] || trainer=()
	rm -rf run
	mkdir run
	printf 'id=%s duration=1\n' a b c | fl-register --no-sync -s run/state
	fl-run --no-sync -s run/state --run "r$((++RUNS))" --kit lead.kit --sites a,b,c --seed 1 \
		--model $model --out run/out "${rounds[@]}" "$@" "${trainer[@]}" 2>run/errors
}

# check_refusal FEATURE...
check_refusal() {
	local feature option named=0
	for feature; do
		for option in ${feature//SITES/--server}; do
			if [[ $option == --* && " $(<run/errors) " == *" ${option%%=*}"[\ ,]* ]]; then
				named=$((named + 1))
				break
			fi
		done
	done
	[[ ! -e run/calls ]] && ((named >= 2))
}

# check_result OPTION...
check_result() {
	local option decisive=() tolerance=0 expected
	[[ -s run/calls ]] || return
	if [[ $* == *=evaluate* ]]; then
		same "$(cut -f 3 run/out/evaluation.tsv | xargs)" "status ok ok ok"
		return
	fi
	same "$(fl-status -s run/state --runs --fields status,done)" "status=complete done=2" || return
	[[ $* != *--sign* ]] || fl-audit -s run/state --ca public/ca.pem --out run/out >/dev/null || return
	# Secret noise and the order of arrivals make some runs unrepeatable.
	[[ $* != *--ledger* && $* != *=fedbuff* ]] || return 0
	[[ $* != *--secure* && $* != *--task-time* ]] || tolerance=1e-5
	[[ $* != *--compress=4* ]] || tolerance=0.5
	for option; do
		# shellcheck disable=SC2053 # It is meant as a pattern.
		[[ $option != $DECISIVE ]] || decisive+=("$option")
	done
	expected="expected${decisive[*]}"
	rm -rf got
	mv run/out got
	if [[ ! -e $expected ]]; then
		run_with "${decisive[@]}" || return
		mv run/out "$expected"
	fi
	fl_assert_models got/last* "$expected"/last* $tolerance
}

# try_together FEATURE...: count it in WORKED or REFUSED, or print what went wrong.
try_together() {
	local sites=--server=./one-shot.sock options code=0
	[[ $* != *resident.sock* ]] || sites=''
	read -ra options <<<"${*#* }"
	read -ra options <<<"${options[*]//SITES/$sites}"
	run_with "${options[@]}" || code=$?
	if ((code == 0)) && check_result "${options[@]}"; then
		WORKED=$((WORKED + 1))
	elif ((code == 64)) && check_refusal "$@"; then
		REFUSED=$((REFUSED + 1))
	else
		echo "${options[*]}: status $code: $(<run/errors)"
		FAILED=$((FAILED + 1))
	fi
}

# try_drawn SEED COUNT SIZE: try COUNT combinations of SIZE features.
try_drawn() {
	local state=$1 count feature drawn
	for ((count = 0; count < $2; count++)); do
		drawn=()
		while ((${#drawn[@]} < $3)); do
			state=$((state * 48271 % 2147483647)) # Park and Miller's, as $RANDOM differs by version.
			feature=${FEATURES[state % ${#FEATURES[@]}]}
			[[ " ${drawn[*]} " == *" ${feature%% *} "* ]] || drawn+=("$feature")
		done
		try_together "${drawn[@]}"
	done
}

all_went_well() {
	echo "# ${WORKED:=0} worked, ${REFUSED:=0} were refused, ${FAILED:=0} failed"
	((FAILED == 0 && WORKED > 0 && REFUSED > 0))
}
