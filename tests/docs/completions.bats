#!/usr/bin/env bats
# Completion in real shells, on a terminal, from the installed files.
load ../common/helpers

setup_file() {
	export PREFIX=$BATS_FILE_TMPDIR/prefix
	make_built install PREFIX="$PREFIX"
}

# offers SHELL LINE...: for each line, what the shell offers at its end, sorted, on one line.
offers() {
	touch model.npz
	zsh -f "$ROOT/tests/tools/press-tab" "$PREFIX" "$@"
}

completes_everything() {
	run -0 offers "$1" 'fl-select --o' 'fl-allreduce --op m' 'fl-allreduce --optimizer=a' \
		'fl-select --set policy=r' 'fl-keys re' 'fl-model info mo' 'fl-allreduce --base mo' \
		'fl-state ' 'fl-run --workflow f' 'fl-run --compress=' 'fl-site --options mo'
	same "$output" "--overcommit
max mean median min
adagrad adam avgm
random round-robin
request revoke
model.npz
model.npz
backup compact erase upto
fedavg fedbuff
1 2 4 lossless
model.npz"
}

offers_every_option() {
	local commands=("$FL_BUILD"/bin/*)
	commands=("${commands[@]##*/}")
	run -0 offers "$1" "${commands[@]/%/ --}"
	for i in "${!commands[@]}"; do
		same "${lines[i]}" "$("${commands[i]}" --usage | grep -oE -- '\[--[a-z0-9-]+' |
			tr -d '[' | LC_ALL=C sort -u | xargs)"
	done
}

@test "bash completes options, choices, settings, verbs and files" { completes_everything bash; }
@test "zsh completes options, choices, settings, verbs and files" { completes_everything zsh; }
@test "bash offers every option of every command" { offers_every_option bash; }
@test "zsh offers every option of every command" { offers_every_option zsh; }
