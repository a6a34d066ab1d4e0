#!/usr/bin/env bats
# Each change to the disk fails in turn. The error is clear, what was stored is whole, a
# repeat succeeds, and a power cut at any point would do no harm either.
# FAULTS='fail break kill' tries every way on every command.
# shellcheck disable=SC2016 # The views are scripts.
load ../common/helpers

survives() { "$ROOT/tests/faults/try" "$@"; }

# The committed batches, on one line.
STATE='fl-status --check 2>/dev/null && sed -n "H; /^@=commit xxh3=.\{16\}$/ { z; x; p }" fl.state | cksum | grep -v " 0$" || echo none'

files() { printf 'for file in %s; do cksum "$file" 2>&1; done' "$*"; }
folder() { printf 'cksum %s/* </dev/null | paste -s' "$1"; }

models() {
	make-model --seed 1 a.safetensors w:F32:3
	make-model --seed 2 b.safetensors w:F32:3
	make-model --seed 3 base.safetensors w:F32:3
}

@test "fl-register, on a new state" {
	survives "$STATE" fl-register id=a
}

@test "fl-register, with a batch of several writes after a torn tail" {
	fl-register id=a
	printf '@=client id=torn' >>fl.state
	seq -f 'id=%0250g' 600 >many
	survives "$STATE" fl-register many
}

@test "fl-split" {
	printf '%s\n' x {1..6} >table
	FAULTS=${FAULTS-fail kill} survives "$(files data/1 data/2 test)" \
		fl-split table --clients 2 --into 'data/{id}' --holdout 0.3 --holdout-into test
}

@test "fl-select" {
	seq 9 | fl-register
	FAULTS=${FAULTS-fail break kill} survives "$STATE" fl-select -k 3 --round 1 --time 1 --seed 1
}

@test "fl-feedback" {
	fl-register id=a
	fl-select --all --time 1
	survives "$STATE" fl-feedback id=a loss=1 --round 1 --close --time 2
}

@test "fl-allreduce" {
	models
	cp a.safetensors out.safetensors
	survives "$(files out.safetensors)" fl-allreduce a.safetensors b.safetensors -o out.safetensors
}

@test "fl-allreduce, which never leaves a model without its moments" {
	models
	survives "$(files moments out.npz); [[ -e moments || ! -e out.npz ]]; echo \$?" \
		fl-allreduce a.safetensors b.safetensors --base base.safetensors --optimizer adam \
		--moments-out moments -o out.npz
}

@test "fl-model convert" {
	models
	fl-model convert a.safetensors out.pt
	survives "$(files out.pt)" fl-model convert b.safetensors out.pt
}

@test "fl-model convert, over a folder" {
	models
	fl-model convert a.safetensors in/
	fl-model convert b.safetensors out/
	echo new >in/config.json
	echo old >out/config.json
	survives "$(folder out)" fl-model convert in out/
}

@test "fl-model convert, over a folder that cannot be exchanged" {
	models
	fl-model convert b.safetensors out/
	DISK_NFS=1 FAULTS=${FAULTS-break} survives \
		'{ cat out/model.safetensors || cat .out.part/old/model.safetensors; } 2>&- | cksum' \
		fl-model convert a.safetensors out/
}

@test "fl-broadcast, into new folders and over an old copy" {
	models
	mkdir -p out/a
	cp b.safetensors out/a/a.safetensors
	printf 'a\nb\n' >ids
	survives "$(files out/{a,b}/a.safetensors)" fl-broadcast a.safetensors --into 'out/{id}/' ids
}

@test "fl-broadcast of a folder" {
	models
	fl-model convert a.safetensors in/
	survives "$(folder out/a/in)" fl-broadcast in --into 'out/{id}/' id=a
}

@test "fl-keys init" {
	survives 'fl-keys list ca &>/dev/null && echo whole || echo none' fl-keys init ca
}

@test "fl-keys issue, which never leaves a kit that is not on record" {
	cp -r "$DATA/formats/ca-1" ca
	survives 'fl-keys list ca | grep -c -m 1 name=new; fl-keys list new.kit --fields name' \
		fl-keys issue ca new -o new.kit
}

@test "fl-keys request, sign and accept" {
	cp -r "$DATA/formats/ca-1" ca
	export OUTPUT_VARIES=1
	survives 'fl-keys list new.kit --fields status' fl-keys request new -o new.kit
	fl-keys request new -o new.kit >new.request
	survives 'fl-keys list ca | grep -c -m 1 name=new' fl-keys sign ca new.request
	fl-keys sign ca new.request >reply
	survives 'fl-keys list new.kit --fields status' fl-keys accept new.kit reply
}

@test "fl-keys revoke" {
	fl-keys init ca
	fl-keys issue ca a -o a.kit
	survives 'fl-keys list ca --fields status' fl-keys revoke ca a
}

@test "fl-keys export" {
	survives "$(files pem/{key,cert,ca}.pem)" \
		fl-keys export "$DATA/formats/site-1.kit" pem
}

three_rounds() {
	seq 4 | fl-register
	for round in 1 2 3; do
		fl-select --all --time $round | sed 's/^/id=/' | fl-feedback --close --time $round >/dev/null
	done
}

@test "fl-state compact and erase" {
	three_rounds
	FAULTS=${FAULTS-fail kill} survives "$STATE" fl-state compact --keep-rounds 1
	FAULTS=${FAULTS-fail kill} survives "$STATE" fl-state erase 2
}

@test "fl-state upto and backup" {
	three_rounds
	FAULTS=${FAULTS-fail kill} survives "$(files new)" fl-state upto 2 -o new
	echo 0 >0.txt
	fl-run --rounds 1 --model 0.txt --out out -- sh -c 'echo 1 >"$FL_OUTPUT"; echo samples=1'
	FAULTS=${FAULTS-fail kill} survives 'find copy -type f -exec cksum {} + 2>&1 | sort | paste -s' fl-state backup copy
}
