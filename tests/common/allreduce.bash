# What the tests of fl-allreduce on files share.
# shellcheck disable=SC2034 # The tests read these.
CLIENTS=$DATA/reduce
SAMPLES=(100 134 216 297 819 367 116)

# reports NUMBER...: print a report for each of these sample clients.
reports() {
	local i
	for i; do
		echo "id=$i samples=${SAMPLES[i]} model=\"$CLIENTS/client0$i.safetensors\""
	done
}

# values MODEL [TENSOR]: print the values on one line.
values() {
	fl-model cat "$@" | xargs
}

float_values() {
	fl-model cat "$1" | awk '/^#/ { skip = /num_batches/; next } !skip' | tr -s ' ' '\n'
}

# like_flower MODEL RESULT: every float is within a millionth of Flower's.
like_flower() {
	paste <(float_values "$1") <(float_values "$CLIENTS/expected/$2.npz") | awk '
		function abs(x) { return x < 0 ? -x : x }
		NF != 2 || !(abs($1 - $2) <= 1e-6 * (1 + abs($2))) { print "value " NR ": " $0; bad = 1 }
		END { exit bad || NR < 30 }'
}

# texts VALUES...: write 1.txt, 2.txt and so on.
texts() {
	local i=0 row
	for row; do
		i=$((i + 1))
		echo "$row" >$i.txt
	done
}

# reduced ARGUMENT...: run fl-allreduce, and print the values of its result.
reduced() {
	fl-allreduce --no-sync "$@" -o reduced.safetensors && values reduced.safetensors
}

# listing: the folder's files, hidden ones too, on one line.
listing() {
	find . -mindepth 1 -printf '%P\n' | LC_ALL=C sort | xargs
}

# keeps_output STATUS GLOB ARGUMENT...: fl-allreduce must refuse, and leave the folder unchanged.
keeps_output() {
	local status=$1 message=$2 before
	shift 2
	echo earlier >out.safetensors
	before=$(listing)
	refuses "$status" "$message" fl-allreduce "$@" -o out.safetensors
	same "$(<out.safetensors)" earlier
	same "$(listing)" "$before"
}

# many_inputs COUNT: write COUNT text models, of which I.txt holds I and -I, and name them in ./list.
many_inputs() {
	seq "$1" | awk '{ f = $1 ".txt"; print $1, -$1 >f; close(f); print "model=" f }' >list
}

# quietly ARGUMENT...: fl-allreduce must succeed without a message.
quietly() { same "$(fl-allreduce --no-sync "$@" 2>&1)" ""; }

# warns GLOB ARGUMENT...: fl-allreduce must succeed with one message, which holds GLOB.
warns() { refuses 0 "$1" fl-allreduce --no-sync "${@:2}"; }
