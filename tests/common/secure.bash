# For the tests of secure rounds and sites' budgets, on top of sites.bash.

# Make ./add report these weights: 1, 10, 1000 and 7 for a, b, c and d.
weigh_sites() {
	# shellcheck disable=SC2016 # The trainer expands its own variables.
	sed -i 's/^echo "samples=1 /case $FL_ID in b) n=10 ;; c) n=1000 ;; d) n=7 ;; *) n=1 ;; esac\necho "samples=$n /' add
}

# near GOT WANTED BOUND, where the last two are expressions for awk.
near() {
	awk -v got="$1" "BEGIN { exit !(got != \"\" && got - ($2) <= $3 && ($2) - got <= $3) }" ||
		same "$1" "within $3 of $2"
}

# steps_taken ID: print how many messages of a secure round the site has accepted.
steps_taken() { cat "$1".site/.fl-site/secrets-* 2>/dev/null | grep -c ^message= || true; }

# has_stepped ID COUNT OPTION...: one call of fl-site --once, which takes one step at most.
has_stepped() {
	(($(steps_taken "$1") >= $2)) || once "$1" "${@:3}"
	(($(steps_taken "$1") >= $2))
}

# traced ARGUMENT...: run strace, under which the leak checker cannot work.
traced() { ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 strace "$@"; }

# kill_later_each_time COMMAND...: run it until it succeeds, killed at a later write each time.
kill_later_each_time() {
	local calls=rename,renameat2,fsync,fdatasync,unlink count=0
	until traced -qq -o /dev/null -e "trace=$calls" -e "inject=$calls:signal=KILL:when=$((count / 2 + 1))" "$@"; do
		same $? 137
		((++count < 200))
	done 2>/dev/null
	((count > 5))
}

# deviation <NUMBERS: print their root mean square.
deviation() { tr -s ' ' '\n' | awk '!/^#/ { sum += $1 * $1; n++ } END { print sqrt(sum / n) }'; }
