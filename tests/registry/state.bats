load ../common/helpers
load ../common/selection

setup() {
	enter_scratch
	clients 300 samples=5
	fl-select -k 3 --time 1 | sed 's/.*/id=& loss=1/' | fl-feedback --close --time 2 >/dev/null
}

answers() {
	fl-select -k 5 --dry-run --set policy=oort -l --time 3
	fl-select -k 3 --round 1
	fl-register --list
	fl-status --rounds
}

overwrite() { printf %s "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

@test "the state is lines that grep reads, led by the version" {
	same "$(head -n 2 fl.state)" $'@=state version=1\n@=client id=1 samples=5'
	same "$(grep -c '^@=report round=1 ' fl.state) $(grep -c '^@=commit xxh3=' fl.state)" "3 3"
}

@test "-s beats FL_STATE, which beats ./fl.state" {
	FL_STATE=one fl-register id=a
	FL_STATE=one fl-register -s two id=b
	same "$(FL_STATE=one fl-select --all) $(fl-select -s two --all)" "a b"
}

@test "a torn tail is ignored, and the next writer trims it" {
	cp fl.state whole
	printf '@=client id=torn\n@=commit xxh3=12' >>fl.state
	head -c 9M /dev/zero >>fl.state
	fl-status --check
	same "$(fl-register --count)" 300
	fl-register id=next
	fl-register -s whole id=next
	cmp fl.state whole
}

@test "damage is refused by line, and nothing is trimmed" {
	sed -i 's/^@=client id=7 samples=5/@=client id=7 samples=6/' fl.state
	refuses 65 "fl.state:302: damaged: lines 1 to 302 do not match their checksum" fl-status --check
	unchanged refuses 65 "fl.state:302: damaged" fl-register id=a
	unchanged refuses 65 "fl.state:302: damaged" fl-select -k 1
	unchanged refuses 65 "fl.state:302: damaged" fl-feedback id=1 round=1
}

@test "a line that no command writes is refused by its place, though its checksum is right" {
	forged() {
		printf '@=state version=1\n@=client id=a\n%s\n' "$1" >fl.state
		printf '@=commit xxh3=%s\n' "$(xxhsum -H3 <fl.state | grep -oE '[0-9a-f]{16}')" >commit
		cat commit >>fl.state
		refuses 65 "fl.state:3: $2" fl-status --check
		refuses 65 "fl.state:3: $2" fl-register --list
	}
	forged '@=report round=1 id=b status=ok' 'unknown client b'
	forged '@=chosen round=1 id="a' 'id: a quote is not closed'
	forged '@=report round=0 id=a' "not a round's number"
	forged '@=unset id=a key=id' 'no key that can be unset'
	forged '@=vote id=a' 'an unknown kind of line'
}

@test "a round is checked when it is read back from behind the index" {
	clients 30000
	sed -i '0,/^@=chosen round=1 id=./s//@=chosen round=1 id=x/' fl.state
	same "$(fl-register --count)" 30000
	refuses 65 "fl.state:307: damaged: lines 303 to 307" fl-select -k 3 --round 1
	refuses 65 "fl.state:307: damaged" fl-status --check
}

@test "another kind of file, or a newer version, is refused and left alone" {
	printf 'id,samples\na,1\n' >fl.state
	unchanged refuses 65 "fl.state:1: not a state file" fl-register id=a
	printf '@=state version=3\n' >fl.state
	unchanged refuses 65 "state version 3 needs a newer flpipe" fl-register id=a
	mkfifo pipe
	refuses 65 "pipe: a state must be a regular file" fl-status -s pipe
}

@test "a missing, cut, damaged, foreign or unwritable index changes no answer" {
	answers >wanted
	FL_STATE=other clients 300 samples=7
	local harm
	for harm in 'rm fl.state.idx' 'truncate -s 5000 fl.state.idx' 'overwrite fl.state.idx 40 x' \
		'overwrite fl.state.idx 8300 xxxx' 'cp other.idx fl.state.idx' \
		'rm fl.state.idx; mkdir fl.state.idx' 'rmdir fl.state.idx; ln -s wanted fl.state.idx'; do
		eval "$harm"
		answers | diff - wanted
	done
}

@test "the index is as private as the state, and a killed rewrite of it leaves nothing" {
	chmod 600 fl.state
	mv fl.state.idx .fl.state.idx.part
	fl-register --count
	same "$(stat -c %a fl.state.idx) $(line ls -A)" "600 fl.state fl.state.idx"
}

@test "a full disk is 74, and leaves the earlier state whole" {
	needs_namespaces
	seq 90000 >many
	run -0 on_small_disk 300k 'cp fl.state disk; cd disk
		fl-register ../many || echo "status $?"
		cmp fl.state ../fl.state
		fl-register id=fits; fl-register --count'
	same "$output" $'fl-register: fl.state: No space left on device\nstatus 74\n301'
}

@test "on a full disk, the index still has room for the rows of the log's tail" {
	needs_namespaces
	run -0 on_small_disk 2m 'cd disk; seq 8192 | fl-register
		cat /dev/zero >filler 2>/dev/null || true
		seq 9000 9400 | fl-register || echo "status $?"'
	same "$output" $'fl-register: fl.state: No space left on device\nstatus 74'
}

@test "a failed sync is 74, takes the batch back, and prints no cohort" {
	[[ -z ${FL_SANITIZED-} ]] || skip "LeakSanitizer cannot run under strace"
	strace -o /dev/null true || skip "needs ptrace"
	unchanged refuses 74 "fl.state: Input/output error" \
		strace -o /dev/null -e inject=fdatasync:error=EIO fl-select -k 2
}

@test "a writer that waited for the lock writes to the file that the path then names" {
	exec 8<fl.state
	flock 8
	spawn fl-register id=patient 8<&-
	local writer=$!
	holds_state() { [[ /proc/$writer/fd/3 -ef fl.state ]]; }
	eventually holds_state
	same "$(fl-register --count)" 300
	cp fl.state copy
	mv copy fl.state
	exec 8<&-
	wait "$writer"
	same "$(fl-register --count)" 301
}

@test "no lock is held while input is read or output is written" {
	seq 20000 | fl-register
	mkfifo slow-input slow-output
	exec 7<>slow-input 8<>slow-output
	spawn fl-feedback --round 1 slow-input
	spawn fl-select --all -l >slow-output
	read -r -n 1 -u 8
	flock --nonblock fl.state true
}

@test "a state of version 1 opens, whole" {
	cp "$DATA/formats/state-1" fl.state
	same "$(cut -d ' ' -f 1 fl.state "$DATA/formats/state-2" | sort -u)" \
		"$(grep -oE '@=[a-z]+' "$ROOT/man/flpipe-state.5" | sort -u)"
	fl-status --check
	{
		fl-register --list --time 250
		fl-status --rounds
		fl-feedback --close --round 1 /dev/null
	} | diff - "$DATA/formats/state-1.txt"
	sed -i 1s/1/3/ fl.state
	unchanged refuses 65 "fl.state:1: state version 3 needs a newer flpipe; this one reads 2" fl-status
}
