#!/usr/bin/env bats
# fl-broadcast into folders.
load ../common/helpers

# A safetensors file of one tensor, w, that holds the four bytes given.
model() {
	printf '\x38\0\0\0\0\0\0\0%-56s%s' '{"w":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}' "$1"
}

setup() {
	enter_scratch
	model abcd >m.safetensors
}

@test "each client gets a copy, and its record goes on with the path and the checksum" {
	printf abc >m.bin
	run -0 fl-broadcast m.bin --into 'outbox/{id}/' <<<$'id=a samples=3\nid=b base=old'
	same "$output" "id=a samples=3 base=outbox/a/m.bin base_xxh3=78af5f94892f3950
id=b base=outbox/b/m.bin base_xxh3=78af5f94892f3950"
	cmp m.bin outbox/a/m.bin
	cmp m.bin outbox/b/m.bin
}

@test "a client that writes in its copy changes no other" {
	fl-broadcast m.safetensors --into 'out/{id}.safetensors' <<<$'a\nb'
	echo more >>out/a.safetensors
	cmp <(model abcd) m.safetensors
	cmp <(model abcd) out/b.safetensors
}

@test "a copy that is right already is left alone, and one that is wrong is replaced" {
	model abcd >a
	model abcx >b
	touch -d 2001-01-01 a b
	fl-broadcast m.safetensors --into '{id}' <<<$'a\nb'
	same "$(find a b -newermt 2002-01-01)" b
	cmp m.safetensors b
}

@test "a path that is a folder is entered, even without a slash" {
	mkdir -p out/a
	run -0 fl-broadcast m.safetensors --into 'out/{id}' --fields base id=a
	same "$output" base=out/a/m.safetensors
}

@test "an id stays one name inside the folder" {
	printf '%s\n' ../x /etc .. -rf '<b>' '=1+1' | fl-broadcast m.safetensors --into 'out/{id}/'
	same "$(LC_ALL=C ls -A out)" $'%2Drf\n%2E.\n%2E.%2Fx\n%2Fetc\n%3Cb%3E\n%3D1%2B1'
	same "$(ls -A)" $'m.safetensors\nout'
}

@test "the file may come on standard input" {
	model abcd | fl-broadcast - --into '{id}/model' id=a
	cmp m.safetensors a/model
	refuses 64 "both the file and the clients" fl-broadcast - --into '{id}/model' </dev/null
	refuses 64 "has no name" fl-broadcast - --into '{id}/' id=a </dev/null
}

@test "a model folder is delivered with its side files, and replaced the next time" {
	mkdir -p hf/.git hf/extra
	echo '{}' >hf/config.json
	touch hf/.git/HEAD hf/extra/notes
	ln -s ../m.safetensors hf/model.safetensors
	fl-broadcast hf/ --into 'out/{id}/' id=a
	model efgh >m.safetensors
	run -0 fl-broadcast hf --into 'out/{id}/' --fields base id=a
	same "$output" base=out/a/hf
	diff -r -x .git hf out/a/hf
	[[ ! -L out/a/hf/model.safetensors && ! -e out/a/hf/.git ]]
	refuses 64 "inside hf" fl-broadcast hf --into 'hf/{id}/' id=a
}

@test "a missing, empty or truncated model is refused, and the earlier copy stays" {
	fl-broadcast m.safetensors --into '{id}.copy' id=a
	touch empty
	head -c 66 m.safetensors >cut.safetensors
	refuses 66 "gone: No such file" fl-broadcast gone --into '{id}.copy' id=a
	refuses 65 "empty: the file is empty" fl-broadcast empty --into '{id}.copy' id=a
	refuses 65 "cut.safetensors: " fl-broadcast cut.safetensors --into '{id}.copy' id=a
	cmp m.safetensors a.copy
}

@test "one bad row, or no row, means no copies" {
	refuses 65 "standard input:2: the record has no id" \
		fl-broadcast m.safetensors --into 'out/{id}/' --format csv <<<$'id=a\nsamples=3'
	refuses 75 "no clients" fl-broadcast m.safetensors --into 'out/{id}/' </dev/null
	refuses 64 "has no {id}" fl-broadcast m.safetensors --into out/ id=a
	refuses 64 '"size" is not one of id, base' \
		fl-broadcast m.safetensors --into 'out/{id}/' --fields size id=a
	[[ ! -e out ]]
}

@test "a full disk leaves the earlier copy and no temporary file" {
	needs_namespaces
	head -c 200000 /dev/zero >large
	run -0 on_small_disk 64k "
		fl-broadcast m.safetensors --into 'disk/{id}' id=a >/dev/null
		fl-broadcast large --into 'disk/{id}' id=a || echo \$?
		cmp m.safetensors disk/a; ls -A disk"
	same "$output" $'fl-broadcast: disk/a: No space left on device\n74\na'
}

@test "after a kill in mid-copy the earlier copy stands, and the next run clears up" {
	fl-broadcast m.safetensors --into 'out/{id}' id=a
	model efgh >m.safetensors
	run -137 strace -o /dev/null -e inject=fsync:signal=KILL \
		fl-broadcast m.safetensors --into 'out/{id}' id=a
	[[ -e out/.a.part ]]
	cmp <(model abcd) out/a
	fl-broadcast m.safetensors --into 'out/{id}' id=a
	cmp m.safetensors out/a
	same "$(ls -A out)" a
}
