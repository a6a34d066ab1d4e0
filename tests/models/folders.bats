#!/usr/bin/env bats
# Folders with several sets of weights: sub-folders, variants, and an adapter beside its base.
load ../common/helpers
load ../common/models
load ../common/allreduce

# weights VALUE PATH...: write a model of one value at each path.
weights() {
	local path
	for path in "${@:2}"; do
		mkdir -p "${path%/*}"
		make-model "$path" "w:F32:1=$1"
	done
}

files() { (cd "$1" && find . -type f -printf '%P\n' | LC_ALL=C sort | xargs); }

@test "the weights in sub-folders are averaged, under their paths, and written back there" {
	weights 1 a/{.,1_Dense,router/query}/model.safetensors
	weights 3 b/{.,router/query}/model.safetensors b/1_Dense/pytorch_model.bin
	same "$(fl-model info --fields name a | xargs)" 'name=1_Dense/w name=router/query/w name=w'
	quietly b a -o out/
	same "$(files out)" '1_Dense/model.safetensors model.safetensors router/query/model.safetensors'
	same "$(flat out/1_Dense/model.safetensors w) $(flat out router/query/w)" '2 2'
	quietly a b --except '1_Dense/*' -o out/
	same "$(flat out 1_Dense/w) $(flat out w)" '1 2'
}

@test "a pipeline has weights only in sub-folders, and every input needs them all" {
	weights 1 a/{unet,vae}/diffusion_pytorch_model.safetensors a/unet/diffusion_pytorch_model.fp16.safetensors
	weights 3 b/{unet,vae}/diffusion_pytorch_model.bin
	warns 'a/unet/diffusion_pytorch_model.fp16.safetensors: left out' a b -o out/
	same "$(files out): $(flat out unet/w)" 'unet/diffusion_pytorch_model.safetensors vae/diffusion_pytorch_model.safetensors: 2'
	rm -r b/vae
	refuses 65 'b: tensor vae/w is missing' fl-allreduce a b -o out/
}

@test "a sub-folder that an input lacks is copied with a warning, and checkpoints are no part" {
	weights 1 a/{.,best,checkpoint-5}/model.safetensors
	weights 3 b/{.,other}/model.safetensors
	warns 'b: it lacks tensor best/w * copied from a' a b -o out.npz
	make-model b/best/ w:F32:2
	echo 'not a model' >b/other/openvino_model.bin
	rm b/other/model.safetensors
	warns 'b: it lacks tensor best/w or has another shape' a b -o out.npz
	same "$(fl-model info --fields name out.npz | xargs): $(flat out.npz best/w) $(flat out.npz w)" 'name=best/w name=w: 1 2'
}

@test "an output inside an input is not read as part of it the next time" {
	weights 1 a/model.safetensors
	weights 3 b/model.safetensors
	quietly a b -o a/mean/
	quietly a b -o a/mean/
	same "$(files a)" 'mean/model.safetensors model.safetensors'
}

@test "a base and the adapter beside it are both averaged" {
	weights 1 a/model.safetensors
	weights 3 b/pytorch_model.bin
	make-model a/adapter_model.safetensors q.lora_A:F32:1=10
	make-model b/adapter_model.safetensors q.lora_A:F32:1=30
	quietly b a -o out/
	same "$(flat out/model.safetensors) $(flat out/adapter_model.safetensors)" '2 20'
}

@test "a sharded variant is read by its folder or its index, and written as that variant" {
	local shard
	mkdir in
	for shard in "$FORMS"/sharded/*.safetensors; do cp "$shard" "in/model.fp16${shard##*/model}"; done
	sed 's/"model-/"model.fp16-/' "$FORMS/sharded/model.safetensors.index.json" >in/model.safetensors.index.fp16.json
	quietly in in/model.safetensors.index.fp16.json "$FORMS/savez.npz" -o out/
	same "$(files out)" "$(files in)"
	fl-model diff out "$FORMS/savez.npz"
}

@test "one shard of several gets a warning" {
	local shard=$FORMS/sharded/model-00002-of-00003.safetensors
	warns "$shard: this is one shard of several" "$shard" "$shard" -o out.npz
	refuses 0 'one shard of several' fl-model convert "$shard" out.npz
	cp "$shard" model-00001-of-00001.safetensors
	quietly model-00001-of-00001.safetensors -o out.npz
}

@test "a folder's xxh3 is that of its main weights, or without them of all" {
	local folder
	weights 1 main/{adapter_model.safetensors,head/model.safetensors} parts/{a,b}/model.safetensors
	make-model main/pytorch_model.bin base:F32:1
	for folder in main parts; do
		fl-allreduce $folder -o $folder-mean/ --summary >record
		fl-allreduce --from record -o again.npz
	done
	matches "$(<record)" "*=$(cat parts-mean/?/* | xxhsum -H3 | grep -oE '[0-9a-f]{16}')"
	same "$(fl-model info --summary --fields xxh3 main)" "$(fl-model info --summary --fields xxh3 main/adapter*)"
}
