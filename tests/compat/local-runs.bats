#!/usr/bin/env bats
# Runs on one machine that the first release began and was killed in, and that today's fl-run ends.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load versions
load ../common/runs

# Each client's model depends on the round and on the model that it was given.
setup() {
	enter_scratch
	echo 0 >zero.txt
	trainer <<-'END'
		[ "$FL_ROUND" != 2 ] || [ ! -e hold ] || [ "$(grep -c " 2 " calls)" = 1 ] ||
			{ echo half >"$FL_OUTPUT"; touch held; exec sleep 300; }
		size=$(echo "$FL_ID" | tr abc 125)
		report="samples=$size duration=$size loss=0.$size metric=$((FL_ROUND % 3))"
		value="$value / $FL_ROUND"
	END
}

begin_afresh() {
	rm -rf fl.state* out held
	: >calls
	printf 'id=%s duration=%s\n' a 30 b 20 c 10 | with old fl-register --no-sync
}

is_simulated() { [[ ${COMMAND[*]} == *--simulate* ]]; }

# The rounds, with their times if those are simulated.
outcomes() {
	local fields=round,cohort,ok,failed,late,samples,loss,metric,clock
	! is_simulated || fields+=,opened,closed
	fl-status --check
	fl-status --rounds --fields "$fields"
}

# How many ok results the state has. A kill may leave a last batch that was never committed.
count_recorded() {
	awk '/^@=(report|note name="cell) .* status=ok/ { seen++ } /^@=commit/ { committed = seen }
		END { print committed + 0 }' fl.state
}

# finish WHEN: today's fl-run ends as the release does undisturbed, and repeats no recorded task.
finish() {
	local recorded
	echo "killed $1"
	recorded=$(count_recorded)
	: >calls
	with new "${COMMAND[@]}"
	diff -r -x resume -x logs calm out
	outcomes >ended
	diff calm.ended ended
	same "$(awk -v task="$TASK" '$1 == task' calls | wc -l) tasks" "$((TASK_COUNT - recorded)) tasks"
}

# The second trainer of round 2 has half a model. A simulation records only whole rounds.
kill_in_a_trainer() {
	begin_afresh
	touch hold
	with old spawn "${COMMAND[@]}"
	eventually test -e held
	is_simulated ||
		eventually grep -q '^@=report round=2 \|^@=note name="cell .*metric=2' fl.state
	is_version old $!
	kill -KILL $!
	ends_with 137 $!
	rm hold
	finish "in a trainer"
}

# Before each of its writes to the state, when its other files are furthest ahead of the state.
kill_at_each_write() {
	local write
	for ((write = 1; ; write++)); do
		begin_afresh
		run with old strace -qq -o /dev/null -P "$PWD/fl.state" -e trace=pwrite64 \
			-e "inject=pwrite64:signal=KILL:when=$write" "${COMMAND[@]}"
		((status != 0)) || break
		same "$status ($output)" "137 ($output)"
		finish "at write $write"
	done
	((write > 5))
}

# survives_upgrade TASK OPTION...: TASK is the kind that the workflow records in the state.
survives_upgrade() {
	strace -qq -o /dev/null true || skip "needs ptrace"
	TASK=$1
	COMMAND=("${RUN[@]}" "${@:2}" -- ./train)
	begin_afresh
	with old "${COMMAND[@]}"
	TASK_COUNT=$(grep -c "^$TASK " calls)
	with old outcomes >calm.ended
	mv out calm
	kill_in_a_trainer
	kill_at_each_write
}

@test "fedavg goes on from the release's state and moments" {
	survives_upgrade train --rounds 3 -k 2 --optimizer adam --best max --save-every 1
}

@test "cyclic goes on from the release's turn" {
	survives_upgrade train --rounds 2 --workflow cyclic --order random --clip 50
}

@test "a swarm goes on from the release's state" {
	survives_upgrade train --rounds 2 --workflow swarm --op median --best min
}

@test "an evaluation fills the gaps that the release left" {
	echo 1 >one.txt
	survives_upgrade evaluate --workflow evaluate --model one.txt
}

@test "simulated fedavg goes on from the release's clock, moments and policy" {
	survives_upgrade train --simulate --rounds 3 -k 2 --set policy=oort --optimizer yogi
}

@test "simulated cyclic goes on from the release's clock" {
	survives_upgrade train --simulate --rounds 2 --workflow cyclic
}

@test "a simulated swarm goes on from the release's clock" {
	survives_upgrade train --simulate --rounds 2 --workflow swarm --fastest 2
}
