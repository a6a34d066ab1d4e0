# For the tests of fl-run: models that are a few numbers in text, and trainers in shell.
# shellcheck disable=SC2016 # The trainers expand their own variables.

# shellcheck source=endings.bash
source "${BASH_SOURCE[0]%/*}/endings.bash"

# trainer <SCRIPT: ./train runs the script and then, unless it has exited, adds the client's
# number (a is 1, b is 10, c is 100, d is 1000) to the model. Each call leaves a line in ./calls.
trainer() {
	{
		echo '#!/bin/sh'
		echo 'echo "$FL_TASK $FL_ROUND $FL_ID" >>calls'
		echo 'read -r value <"$FL_MODEL"; report=samples=1'
		cat
		echo 'case $FL_ID in a) own=1 ;; b) own=10 ;; c) own=100 ;; *) own=1000 ;; esac'
		echo 'awk "BEGIN { print $value + $own }" >"$FL_OUTPUT"; echo "$report"'
	} >train.new
	chmod +x train.new
	mv train.new train
}

setup() {
	enter_scratch
	echo 0 >zero.txt
	trainer </dev/null
}

RUN=(fl-run --model zero.txt --out out --no-sync)

# train OPTION...: run one round with a, b and c, unless the options say otherwise.
train() {
	local sites=(--sites "a,b,c")
	[[ " $* " != *" --sites "* ]] || sites=()
	"${RUN[@]}" --rounds 1 "${sites[@]}" "$@" -- ./train
}

# called [TASK]: print the clients that were given TASK, in order, with a slash between rounds.
called() {
	awk -v task="${1:-train}" '$1 == task { printf "%s%s", n++ && $2 != round ? "/" : "", $3; round = $2 }' calls
}

# outcome ROUND ID: print the status of the client's last report, and the reason if there is one.
outcome() {
	grep "^@=report round=$1 id=$2 " fl.state | tail -n 1 |
		sed -E 's/.* status=([a-z]+).* reason="(.*)".*/\1: \2/; t; s/.* status=([a-z]+).*/\1/'
}

is_gone() { [[ ! -e /proc/$1 || $(cut -d ' ' -f 3 "/proc/$1/stat" 2>/dev/null) == Z ]]; }
has_lines() { [[ -e $1 ]] && (($(wc -l <"$1") >= $2)); }

# all_gone FILE: true if every process that FILE lists has ended.
all_gone() {
	local pid
	while read -r pid; do
		is_gone "$pid" || return
	done <"$1"
}

# kill_at_every_step OPTION...: start fl-run until it ends, killed a little later each time.
kill_at_every_step() {
	local calls=rename,renameat2,fsync,fdatasync,unlink,pwrite64 count=0
	until strace -qq -o /dev/null -e "trace=$calls" -e "inject=$calls:signal=KILL:when=$((count / 2 + 1))" \
		fl-run --model zero.txt --out out "$@" -- ./train; do
		same $? 137
		((++count < 200))
	done 2>/dev/null
	((count > 5))
}
