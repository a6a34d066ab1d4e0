#!/usr/bin/env bats
# Under --only, the other tensors are a client's own: it need not write them, and no site sends them.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/layers

@test "a trainer may leave out the other tensors, in each format and workflow, whoever is first" {
	local format workflow
	local -A wanted=([fedavg]=37 [swarm]=37 [cyclic]=100)
	printf 'a\nc\n' >partial
	for format in .safetensors .npz /; do
		layered "$format"
		for workflow in "${!wanted[@]}"; do
			fl-run --no-sync -s "state${format%/}" --workflow "$workflow" --sites a,b,c --rounds 2 \
				--only body --model "first$format" --out out -- ./layered
			has_body "out/last$format" "${wanted[$workflow]}"
		done
	done
}

@test "rules, clipping and optimisers give the same bytes without the other tensors" {
	local options
	layered .safetensors
	for options in "--op median" "--op krum --hostile 0" "--clip 5" "--optimizer adam" --deltas; do
		for who in none "a b c"; do
			tr ' ' '\n' <<<"$who" >partial
			rm -rf fl.state* "$who"
			# shellcheck disable=SC2086 # They are several words.
			fl-run --no-sync --sites a,b,c --rounds 2 --only body $options --model first.safetensors \
				--out "$who" -- ./layered
		done
		cmp none/last.safetensors "a b c/last.safetensors"
	done
}

@test "a tensor that --only names must be there, as must all without it" {
	layered .safetensors
	echo a >partial
	run -75 fl-run --sites a --rounds 1 --only body --only tail --model first.safetensors --out out -- ./layered
	matches "$output" '*FL_OUTPUT: tensor tail is missing*'
	run -75 fl-run --run all --sites a --rounds 1 --model first.safetensors --out out -- ./layered
	matches "$output" '*FL_OUTPUT: tensor head is missing*'
}

@test "fl-allreduce takes such models with a base" {
	layered .safetensors
	make-model a.npz body:F32:2=1
	make-model b.safetensors body:F32:2=10 tail:F32:1=9
	fl-allreduce --only body --base first.safetensors a.npz b.safetensors -o mean.safetensors
	has_body mean.safetensors 5.5
	refuses 65 "tail" fl-allreduce a.npz b.safetensors -o mean.safetensors
}

@test "a site never sends them, under any workflow" {
	local workflow id
	local -A wanted=([fedavg]=5.5 [swarm]=5.5 [cyclic]=10)
	strace -qq -o /dev/null true || skip "needs ptrace"
	layered .safetensors
	echo b >partial
	serve
	for id in a b; do
		spawn env ASAN_OPTIONS=detect_leaks=0 strace -qq -f -b execve -o "$id.sent" -s 4096 \
			-e trace=sendmsg,sendto,writev,sendfile fl-site --no-sync --name "$id" -- ./layered
	done
	for workflow in "${!wanted[@]}"; do
		run_command --workflow "$workflow" --sites a,b --rounds 2 --only body --model first.safetensors
		"${RUN[@]}" --out out
		has_body out/last.safetensors "${wanted[$workflow]}"
	done
	grep -q data_offsets a.sent
	run -1 grep ZZZZZZZZ a.sent
}
