#!/usr/bin/env bats
# Outputs and locks on NFS, under quotas, and on the mounts that containers have.
# shellcheck disable=SC2016 # The scripts expand their own variables.
load ../common/helpers

setup() {
	enter_scratch
	echo 1 2 >a.txt
	echo 3 4 >b.txt
}

over_quota() {
	QUOTA_STRIKES=$1 ASAN_OPTIONS=${ASAN_OPTIONS-}:verify_asan_link_order=0 \
		LD_PRELOAD=$FL_BUILD/tests/faults/quota.so "${@:2}"
}

with_mounts() {
	needs_namespaces
	unshare --mount bash -o pipefail -ec "$1"
}

# on_nfs SCRIPT: run it with A and B as two hosts' mounts of one folder. Like NFS, bindfs shares the
# locks on files but not those on folders, and keeps a removed file while it is open.
on_nfs() {
	[[ -w /dev/fuse ]] || skip "needs FUSE"
	mkdir -p export A B
	with_mounts 'trap "umount -l A B" EXIT
		for host in A B; do
			bindfs --multithreaded --enable-lock-forwarding -o attr_timeout=0,entry_timeout=0 export $host
		done
		'"$1" 3>&-
}

@test "a write whose failure only close reports leaves no output" {
	fl-model convert a.txt in/
	echo '{}' >in/config.json
	refuses 74 "o.npy: Disk quota" over_quota '*o.npy*' fl-allreduce --no-sync a.txt b.txt -o o.npy
	refuses 74 "model.safetensors: Disk quota" over_quota '*.safetensors' fl-allreduce --no-sync in -o o/
	refuses 74 "o/: Disk quota" over_quota '*/config.json' fl-allreduce in -o o/
	refuses 74 "c/in: Disk quota" over_quota '*/config.json' fl-broadcast in --into '{id}/' <<<c
	same "$(find . -type f ! -path './in/*' | sort | xargs)" "./a.txt ./b.txt"
}

@test "so it is for the state and for standard output" {
	fl-register id=a
	refuses 74 "fl.state: Disk quota" over_quota '*/fl.state' fl-register --no-sync id=b
	same "$(fl-select --all --dry-run)" a
	exits 74 over_quota '*/printed' fl-allreduce a.txt b.txt >printed
	exits 74 over_quota '*/printed' fl-select --all --dry-run >printed
}

@test "an output that is a mount point is copied in, even from a folder that cannot be written" {
	mkdir -p volume root/out
	touch root/o.txt
	seq 100 >file
	fl-model convert a.txt volume/
	with_mounts 'mount --bind root root; mount --bind volume root/out; mount --bind file root/o.txt
		mount -o remount,bind,ro root
		fl-allreduce a.txt b.txt -o root/out/; fl-allreduce a.txt b.txt -o root/o.txt'
	same "$(ls -A volume) $(fl-model cat volume | xargs) $(xargs <file)" "model.safetensors 2 3 2 3"
}

@test "a mounted folder with other files is refused before the work, and left as it is" {
	mkdir volume out
	echo mine >volume/notes
	run -64 with_mounts 'mount --bind volume out; fl-allreduce a.txt b.txt -o out/'
	matches "$output" "*would lose notes*"
	same "$(ls -A volume)" notes
}

@test "a folder in an overlay's lower layer is replaced, and its old shards go" {
	mkdir layers merged
	run -0 with_mounts 'mount -t tmpfs layers layers; mkdir layers/{lower,upper,work}
		fl-model convert a.txt layers/lower/model/
		touch layers/lower/model/model-00001-of-00002.safetensors
		mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work,redirect_dir=off overlay merged
		fl-allreduce a.txt b.txt -o merged/model/
		ls -A merged merged/model; fl-model cat merged/model'
	same "$(xargs <<<"$output")" "merged: model merged/model: model.safetensors 2 3"
}

@test "on NFS, a folder is replaced while a reader holds its old weights, and nothing stays" {
	on_nfs 'fl-model convert a.txt A/model/
		exec 7<A/model/model.safetensors
		for round in 1 2; do fl-allreduce a.txt b.txt -o A/model/ 7<&-; done
		exec 7<&-
		while find export -name ".fuse*" | grep -q .; do sleep 0.02; done
		fl-allreduce b.txt -o A/model/'
	same "$(fl-model cat export/model | xargs) $(find export -name '*.safetensors' | wc -l)" "3 4 1"
}

@test "on NFS, two hosts lose no record of a kit" {
	on_nfs 'fl-keys init A/ca
		issue() { for i in {1..15}; do fl-keys issue $1/ca $1$i -o $1$i.kit; done; }
		issue A & issue B; wait $!'
	same "$(fl-keys list export/ca | wc -l)" 30
}

@test "on NFS, a spool and a site's folder serve one host at a time" {
	run -0 on_nfs 'fl-serve -q --spool A/spool --ready-file ready & server=$!
		until [ -e ready ]; do sleep 0.02; done
		fl-site --name a --dir A/site -- true & site=$!
		until [ -e A/site/.fl-site/connected ]; do sleep 0.02; done
		timeout 30 fl-serve -q --listen ./b.sock --spool B/spool || echo $?
		timeout 30 fl-site --name a --dir B/site -- true || echo $?
		kill $site; wait $site; kill $server; wait $server'
	matches "$(xargs <<<"$output")" "*another server uses this spool 75 *another site uses this folder 75"
}

@test "the state's lock file has the state's mode" {
	fl-register id=a
	for mode in 660 600; do
		chmod $mode fl.state
		fl-run --rounds 1 --model a.txt --out out -- sh -c 'cp "$FL_MODEL" "$FL_OUTPUT"; echo samples=1'
		same "$(stat -c %a fl.state.lock)" $mode
	done
}
