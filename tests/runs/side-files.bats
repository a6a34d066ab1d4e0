#!/usr/bin/env bats
# The side files of a model's folder: they are part of its identity, and no others leave a site.
# shellcheck disable=SC2016 # The trainer expands its own variables.
load ../common/helpers
load ../common/sites

# The trainer reports the number in the config, and saves the model as it is. It then sources ID.hook.
adapters() {
	for number in 1 2; do
		make-model "adapter$number/" w:F32:2=1
		echo $number >"adapter$number/adapter_config.json"
	done
	cat >add <<-'END'
		#!/bin/sh
		[ "$FL_TASK" != train ] || cp -r "$FL_MODEL/." "$FL_OUTPUT"
		[ ! -e "$FL_ID.hook" ] || . "./$FL_ID.hook"
		echo "samples=1 metric=$(cat "$FL_MODEL/adapter_config.json")"
	END
}

at_sites() { run_command --out out "$@" && "${RUN[@]}"; }
scores() { cut -f 6 out/evaluation.tsv | xargs; }
files() { (cd "$1" && find . -mindepth 1 | sort | xargs); }

@test "two adapters that differ only in their config get a score each" {
	adapters
	fl-run --workflow evaluate --sites a --model adapter1 --model adapter2 --out out -- ./add
	same "$(scores)" "metric 1 2"
	serve
	sites a
	at_sites --workflow evaluate --run remote --sites a --model adapter2 --model adapter1
	same "$(scores)" "metric 2 1"
}

@test "a new run does not train on the config that a site has cached" {
	adapters
	echo '[ -e mended ] || exit 1' >a.hook
	serve
	sites a
	run -75 at_sites --sites a --rounds 1 --model adapter1 --workflow cyclic --run one
	touch mended
	at_sites --sites a --rounds 1 --model adapter2 --run two
	same "$(fl-status --rounds --fields metric | tail -n 1) $(<a.site/last/adapter_config.json)" "metric=2 2"
}

@test "an update that changes only a side file is handed on, and its xxh3 is the weights'" {
	adapters
	echo 'echo 7 >"$FL_OUTPUT/adapter_config.json"' >a.hook
	fl-run --workflow cyclic --sites a,b --rounds 1 --model adapter1 --out out -- ./add
	matches "$(grep 'report round=1 id=b' fl.state)" "* metric=7 * $(fl-model info --summary --fields xxh3 adapter1) side_xxh3=*"
}

@test "a run refuses a first model with other side files" {
	adapters
	fl-run --sites a --rounds 1 --model adapter1 --out out -- ./add
	refuses 65 "began with other side files" fl-run --sites a --rounds 2 --model adapter2 --out out -- ./add
}

@test "a stray file stays at its site, in each workflow, unless --send allows it" {
	adapters
	echo 'mkdir "$FL_OUTPUT/ward"; echo Roe | tee "$FL_OUTPUT/patients.csv" "$FL_OUTPUT/ward/bed" >"$FL_OUTPUT/card.md"' >a.hook
	issue a b
	serve
	site a --send '*.md'
	site b
	for workflow in fedavg cyclic swarm; do
		at_sites --workflow $workflow --private --sites a,b --rounds 1 --model adapter1
		for result in out b.site; do
			same "$(files $result/last)" "./adapter_config.json ./card.md ./model.safetensors"
		done
	done
	matches "$(head -n 1 a.err)" "fl-site: fedavg: round 1: not sent, *: patients.csv, ward/bed; see */a.site/unsent, *--send"
	same "$(<a.site/unsent/patients.csv)" Roe
}

@test "a result with other files replaces the last one, which is kept beside it" {
	adapters
	echo notes >adapter1/README.md
	serve
	sites a
	at_sites --sites a --rounds 1 --model adapter1 --run one
	run -0 at_sites --sites a --rounds 1 --model adapter2 --run two
	matches "$output" "*fl-run: out/last: it had files that the new model lacks, so it is kept as out/last.1"
	for folder in out a.site; do
		diff -r adapter2 $folder/last
		diff -r adapter1 $folder/last.1
	done
}
