#!/usr/bin/env bats
# Runs on models as trainers really save them: other float types, masks, sub-folders and adapters.
# shellcheck disable=SC2016 # The trainer expands its own variables.
load ../common/helpers
load ../common/sites
load ../common/lora

# The trainer's update is the model ID.update, in the format of FL_OUTPUT.
setup() {
	enter_scratch
	printf '%s\n' '#!/bin/sh' 'cp -rT "$FL_ID.update" "$FL_OUTPUT" && echo samples=1' >add
	chmod +x add
}

update() { make-model "$1.update" "${@:2}"; }
here() { fl-run --no-sync --sites a,b --rounds 2 --out out "$@" -- ./add; }
at_sites() { run_command --sites a,b --rounds 2 --out out "$@" && "${RUN[@]}"; }
values() { fl-model cat "$@" | xargs; }

@test "updates may have other float types and the model's mask, and the model keeps its type" {
	make-model first.safetensors w:F16:1=0 mask:F32:2=0,-inf
	update a w:F32:1=1 mask:BF16:2=0,-inf
	update b w:BF16:1=3 mask:F32:2=0,-inf
	same "$(here --model first.safetensors 2>&1)" ""
	make-model wanted.safetensors w:F16:1=2 mask:F32:2=0,-inf
	fl-model diff out/last.safetensors wanted.safetensors
}

@test "an update that has a new infinity, or does not fit the model's type, fails its client alone" {
	make-model first.safetensors w:F16:1=0 mask:F32:2=0,-inf
	update a w:F32:1=1 mask:F32:2=0,-inf
	update b w:F32:1=1e6 mask:F32:2=0,-inf
	update c w:F32:1=1 mask:F32:2=-inf
	fl-run --no-sync --sites a,b,c --quorum 1 --rounds 1 --model first.safetensors --out out -- ./add
	same "$(outcomes 1)" 'a=ok b=failed c=failed'
	grep -q 'FL_OUTPUT: tensor w: element 0 overflows F16, its type in FL_MODEL' fl.state
	grep -q 'FL_OUTPUT: tensor mask: element 0 is infinite' fl.state
}

@test "under --except, sites keep heads of their own shapes, and send none" {
	make-model first.safetensors body:F32:1=0 head:F32:1=9
	update a body:F32:1=1 head:U8:9=83,69,67,82,69,84,72,69,65
	update b body:F32:1=3 head:F32:2=7
	serve
	sites a b
	at_sites --model first.safetensors --except head
	same "$(values out/last.safetensors body) $(values out/last.safetensors head)" '2 9'
	grep -q SECRETHEA a.update
	run -1 grep -rq SECRETHEA out spool
}

@test "sites whose updates differ only in a sub-folder have that averaged, and send no other" {
	local id workflow
	local -A heads=([first]=0 [a.update]=1 [b.update]=3)
	for id in "${!heads[@]}"; do
		make-model "$id/" frozen:F32:1=5
		mkdir "$id/head"
		make-model "$id/head/model.safetensors" "w:F32:1=${heads[$id]}"
	done
	fl-model convert b.update/head/{model.safetensors,pytorch_model.bin}
	mv b.update/head/model.safetensors b.update/private.safetensors.old
	make-model b.update/best/ w:F32:1=8
	serve
	sites a b
	for workflow in fedavg swarm; do
		at_sites --model first --workflow $workflow --run $workflow -s $workflow.state
		same "$(fl-model info --fields name out/last | xargs): $(values out/last head/w)" 'name=frozen name=head/w: 2'
		rm -r out
	done
	grep -q 'not sent, .*: best/model.safetensors' b.err
}

@test "a warning names the clients, and is given once" {
	make-model first/ rng:U8:1=0
	make-model a.update/ rng:U8:1=1
	make-model b.update/ rng:U8:1=3
	echo a | tee first/vocab.txt >a.update/vocab.txt
	echo b >b.update/vocab.txt
	run -0 here --model first
	same "${#lines[@]}" 2
	matches "$output" "*tensor rng: the inputs differ in bytes*b's update/vocab.txt: it differs from a's update/vocab.txt*"
}

@test "--op lora keeps the first model's rank and configuration, here and at sites" {
	adapter first 2 '"lora_alpha": 2' 1,0,0,0,1,0 0
	adapter a.update 1 '"lora_alpha": 2' 1,2,3 1,0
	adapter b.update 2 '"lora_alpha": 99' 0,0,8,0,0,0 0,0,1,0
	rm b.update/adapter_config.json
	here --model first --op lora
	same "$(change out/last 1)" '1 2 3 0 0 4'
	cmp {first,out/last}/adapter_config.json
	mv out here
	serve
	sites a b
	at_sites --model first --op lora --workflow swarm --run swarm -s swarm.state
	diff -r {here,out}/last/
}

@test "an adapter whose scale is unknown fails its client, and a model without one stops the run at once" {
	adapter first 2 '"lora_alpha": 2' 1 0
	adapter a.update 2 '"lora_alpha": 2' 1 1
	adapter b.update 1 '"lora_alpha": 2' 1 1
	rm b.update/adapter_config.json
	here --model first --op lora --quorum 1
	same "$(outcomes 1)" 'a=ok b=failed'
	grep -q 'FL_OUTPUT: tensor .* has rank 1, but 2 in FL_MODEL' fl.state
	make-model plain.npz w:F32:1
	refuses 65 'plain.npz: --op lora finds no lora_A' here --model plain.npz --op lora -s other.state
}
