# The soak's jobs. KIND_job NAME NUMBER runs one in an empty folder, and fails on a wrong result.
# No name is used twice, and peers are killed at random moments.
# shellcheck disable=SC2034,SC2154 # `run` reads PAUSES, and sets top and the addresses.

# Seconds between jobs, so that all together take about a quarter of a CPU.
declare -A PAUSES=([numbered]=3 [quorum]=2.5 [passing]=2.5 [grpc]=3 [workflow]=4)
WORKFLOWS=(fedavg cyclic swarm)

prepare_jobs() {
	local name rank workflow
	fl-keys init ca
	fl-keys issue ca hub --role server --host 127.0.0.1 -o hub.kit
	fl-keys issue ca lead --role admin -o lead.kit
	for name in a b c; do fl-keys issue ca "$name" -o "$name.kit"; done
	for rank in 0 1 2; do make-model --seed $((rank + 1)) "$rank.safetensors" w:F32:200K b:F32:9; done
	fl-allreduce {0,1,2}.safetensors -o mean.safetensors
	fl-allreduce --op sum {0,1}.safetensors -o sum.safetensors
	cat {0,1,2}.safetensors >all
	seq 2000 >first.txt
	cat >train <<-'END'
		#!/bin/sh
		awk -v id="$FL_ID" '{ print $1 / 2 + index("abc", id) }' "$FL_MODEL" >"$FL_OUTPUT"
		echo samples=1
	END
	chmod +x train
	for workflow in "${WORKFLOWS[@]}"; do
		fl-register -s "$workflow.state" --input-format ids <<<$'a\nb\nc'
		fl-run -s "$workflow.state" --workflow "$workflow" --all --seed 1 --rounds 3 \
			--model first.txt --out "$workflow.out" -- ./train
	done
}

# slay PID [MILLISECONDS]: within that time. It may have ended by then.
slay() {
	local pause
	printf -v pause '0.%03d' $((RANDOM % ${2:-20}))
	sleep "$pause"
	if kill -KILL "$1"; then echo >>"$PWD.kills"; fi
	wait "$1" || true
} 2>/dev/null

# refused STATUS COMMAND...
refused() {
	local code=0
	"${@:2}" || code=$?
	((code == $1)) || fail "status $code, not $1: ${*:2}"
}

# finish PID...: each must succeed.
finish() {
	local pid
	for pid; do wait "$pid"; done
}

is_waiting() { [[ $(fl-status --server "$SOCKET") == *"group=$1 "* ]]; }

# Over TLS, past --retain. A rank is killed and repeats its call.
numbered_job() {
	local seq rank pids victim
	local call=(fl-allreduce --server "$TLS" --kit ../a.kit --no-sync --group "$1")
	local part=(--size 3 '../{rank}.safetensors' -o '{rank}.safetensors')
	for seq in 1 2 3; do
		for rank in 0 1 2; do
			"${call[@]}" --seq $seq --rank $rank "${part[@]}" &
			pids[rank]=$!
		done
		victim=$((RANDOM % 3))
		slay "${pids[victim]}" 40
		"${call[@]}" --seq $seq --rank $victim "${part[@]}" &
		pids[victim]=$!
		finish "${pids[@]}"
		for rank in 0 1 2; do cmp $rank.safetensors ../mean.safetensors; done
		rm ./?.safetensors
	done
	"${call[@]}" --seq 2 --fetch -o fetched.safetensors
	fl-model diff fetched.safetensors ../mean.safetensors
	refused 65 "${call[@]}" --seq 1 --fetch
}

# Two go on without the third, which gets their result afterwards.
quorum_job() {
	local rank call=(fl-allreduce --server "$SOCKET" --no-sync --group "$1" --seq 1 --size 3 --op sum
		--quorum 2 --grace 50ms '../{rank}.safetensors' -o '{rank}.safetensors')
	"${call[@]}" --rank 0 &
	"${call[@]}" --rank 1
	finish $!
	"${call[@]}" --rank 2
	for rank in 0 1 2; do cmp $rank.safetensors ../sum.safetensors; done
}

# Calls without numbers, and callers that give up, disagree, die, or talk nonsense.
passing_job() {
	local rank pids call=(--server "$SOCKET" --group "$1" --timeout 20s)
	for rank in 0 1 2; do
		fl-allgather "${call[@]}" --no-sync --size 3 --rank $rank ../$rank.safetensors -o $rank &
		pids[rank]=$!
	done
	finish "${pids[@]}"
	for rank in 0 1 2; do cmp $rank ../all; done
	case $(($2 % 4)) in
	0) refused 75 fl-allgather "${call[@]}" --timeout 50ms --size 3 --rank 0 /dev/null ;;
	1)
		refused 65 fl-allgather "${call[@]}" --size 2 --rank 0 /dev/null &
		refused 65 fl-broadcast "${call[@]}" --size 2 --rank 1 --root 0
		finish $!
		;;
	2)
		fl-broadcast "${call[@]}" --seq 1 --size 2 --rank 0 --root 0 ../all &
		eventually is_waiting "$1"
		slay $!
		;;
	3)
		echo nonsense >"/dev/tcp/${TLS/://}"
		echo nonsense >"/dev/tcp/${GRPC/://}"
		refused 77 fl-status --server "$TLS" --kit ../a.kit
		;;
	esac
}

# One request fits --grpc-memory, and the other goes to the disk. Then a worker dies in its call.
grpc_job() {
	local seq call=(fl-allreduce --server "grpc://$GRPC" --kit ../b.kit --no-sync --size 2 --op sum
		'../{rank}.safetensors' -o '{rank}.safetensors')
	for seq in 0 1; do
		"${call[@]}" --seq $seq --rank 0 &
		"${call[@]}" --seq $seq --rank 1
		finish $!
		cmp 0.safetensors ../sum.safetensors
		cmp 1.safetensors ../sum.safetensors
		rm ./?.safetensors
	done
	"${call[@]}" --seq 2 --rank $(($2 % 2)) &
	eventually is_waiting grpc
	slay $!
}

start_peer() {
	if [[ $1 == run ]]; then
		fl-run --server "$TLS" --kit ../lead.kit --no-sync "${options[@]}" &
	else
		fl-site --server "$TLS" --kit "../$1.kit" --no-sync -- ../train &
	fi
	peers[$1]=$!
}

# A run of three sites. A fourth, to which its result is owed, calls once and never returns.
workflow_job() {
	local -A peers
	local workflow=${WORKFLOWS[$2 % 3]} name names=(a b c run)
	local options=(--run "$1" --workflow "$workflow" --sites 'a,b,c' --seed 1 --rounds 3
		--model ../first.txt --out out)
	if (($2 % 2)); then
		options+=(--private)
	else
		fl-site --server "$SOCKET" --name "guest-$2" --no-sync --once --silence 1s -- ../train
		options+=(--results-to "a,guest-$2")
	fi
	for name in "${names[@]}"; do start_peer "$name"; done
	for _ in 1 2 3; do
		name=${names[RANDOM % 4]}
		slay "${peers[$name]}" 150
		start_peer "$name"
	done
	finish "${peers[run]}"
	cmp out/last.txt "../$workflow.out/last.txt"
	eventually cmp -s a.site/last.txt out/last.txt
	for name in a b c; do slay "${peers[$name]}"; done
}
