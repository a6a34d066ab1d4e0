#!/usr/bin/env bats
# What the command lines of all commands have in common.
load ../common/helpers

@test "the start of a long option is refused, so that a new option cannot break a script" {
	fl-register id=a
	refuses 64 "--frac: no such option; did you mean --fraction?" fl-select --frac 1
	refuses 64 "--time: no such option; did you mean --time-limit?" fl-run --time=5 -- true
	refuses 64 "--out: no such option; did you mean --output?" fl-allreduce a -j2 --out b
	refuses 64 "--vers: no such option; did you mean --version?" fl-keys --vers
	refuses 64 "unrecognized option '--colour'" fl-status --colour
}

@test "a value or an operand may look like the start of an option" {
	fl-register -s --frac id=a
	fl-register --state --frac id=b
	same "$(fl-select -ls --frac --all --fields id)" $'id=a\nid=b'
	same "$(fl-register -s--frac --count)" 2
	echo 1 2 >./--out
	same "$(fl-allreduce -- --out)" "$(fl-allreduce ./--out)"
}

# long_options: a line "COMMAND --OPTION[=VALUE]" for each option of each command.
long_options() {
	local command
	for command in "$FL_BUILD"/bin/*; do
		"$command" --help | sed -nE "s/^  (-., |    )(--[^ ]+).*/${command##*/} \2/p"
	done
}

@test "an option that several commands have takes the same kind of value in each" {
	long_options >options
	(($(wc -l <options) > 200))
	# fl-keys writes kits and takes a glob of groups, and fl-status lists the rounds that fl-run counts.
	same "$(cut -d ' ' -f 2 options | sort -u | cut -d = -f 1 | uniq -d | xargs)" "--group --output --rounds"
}

@test "each --help fits a terminal, has no gaps, and names its page" {
	for command in "$FL_BUILD"/bin/*; do
		"$command" --help >help
		run -1 grep -E '^ +$|.{80}' help
		same "$(cat -s help)" "$(<help)"
		same "$(tail -n 1 help)" "More in: man ${command##*/}"
	done
}

@test "-h and -? are --help, which has no option that its command ignores" {
	for command in "$FL_BUILD"/bin/*; do
		same "$("$command" -h)" "$("$command" --help)"
	done
	same "$(fl-run '-?')" "$(fl-run --help)"
	run -1 grep -e --skip-bad <(fl-run --help)
	grep -e --skip-bad <(fl-allreduce --help)
}

@test "under POSIXLY_CORRECT, the words after the first operand are not options" {
	echo 1 >m.txt
	# shellcheck disable=SC2016 # The trainer expands it.
	echo 'echo 2 >"$FL_OUTPUT"; echo samples=1' >train
	export POSIXLY_CORRECT=1
	fl-run --rounds 1 --sites a --model m.txt --out out sh train --lr 0.1 --metric auc
	refuses 64 "--private needs --server" fl-run --private sh train --server ./fl.sock
}
