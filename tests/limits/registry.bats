# The limits of records, the registry and selection: the last value that is taken, and the first
# that is not.
load ../common/helpers
load ../common/selection

MIB=$((1 << 20))

repeat() { head -c "$2" /dev/zero | tr '\0' "$1"; }

# padded START END SIZE: a line of that many bytes.
padded() { echo "$1$(repeat x $(($3 - ${#1} - ${#2})))$2"; }

@test "a line, a row or an object has 1 MiB" {
	sized() {
		padded 'id=a x=' '' "$1" >line
		{ echo id,x && padded b, '' "$1"; } >row
		padded '{"id":"c","x":"' '"}' "$1" >object
	}
	sized $MIB
	fl-register line row object
	same "$(fl-register --list --fields x | wc -c)" $((3 * (MIB + 3) - 7 - 2 - 17))
	sized $((MIB + 1))
	refuses 65 "line:1: the line is longer than 1 MiB" capped fl-register line
	refuses 65 "row:2: the line is longer than 1 MiB" capped fl-register row
	refuses 65 "object:1: the object is longer than 1 MiB" capped fl-register object
}

@test "so have the operands of a record, and escapes do not make its line unreadable" {
	local fields=() key value
	value=$(repeat '\1' $((MIB / 16 - 4)))
	for key in {a..p}; do fields+=("k$key=$value"); done
	fields[0]=${fields[0]::-4}
	fl-register id=a "${fields[@]}"
	fl-status --check
	same "$(client a kp | wc -c)" $((6 * ${#value} + 6))
	run -65 capped fl-register id=ab "${fields[@]}"
	same "$output" "fl-register: command line: the fields are longer than 1 MiB"
}

endless() { printf %s "$1" && until_cut yes "$2" | until_cut tr -d '\n'; }

@test "an endless line is refused at once, in little memory" {
	for start in '' 'id=a x=' $'id,x\na,' '{"id":"' '# '; do
		refuses 65 "standard input:?: * longer than 1 MiB" \
			within_memory 16 prlimit --cpu=30 fl-register < <(endless "$start" x)
	done
	refuses 65 "standard input:2: a quote is not closed" \
		within_memory 16 prlimit --cpu=30 fl-register < <(printf 'id,x\na,"' && until_cut yes)
}

@test "JSON nested without end is refused at once, in little memory" {
	for level in '[' '{"a":'; do
		refuses 65 "standard input:1: the JSON is nested" \
			within_memory 16 prlimit --cpu=30 fl-register < <(endless '' "$level")
	done
}

@test "a JSON array on one line may be longer than a line" {
	seq -s , -f '{"id": %g, "site": "far away"}' 40000 | sed 's/.*/[&]/' | fl-register --no-sync
	same "$(fl-register --count)" 40000
}

@test "a record has 256 keys, in every form" {
	keyed() {
		mapfile -t fields < <(echo "id=a$1" && seq -f 'k%g=1' "$1")
		echo "${fields[*]}" >line
		printf 'id,%s\nb%s,%s\n' "$(seq -s , -f 'k%g' "$1")" "$1" "$(seq -s , "$1")" >row
		echo "{\"id\":\"c$1\",$(seq -s , -f '"k%g":1' "$1")}" >object
	}
	keyed 255
	fl-register line row object "${fields[@]}"
	same "$(fl-register --count --where 'k255>0')" 3
	keyed 256
	for file in line row object; do
		refuses 65 "$file:1: more than 256 keys" capped fl-register $file
	done
	refuses 65 "command line: more than 256 keys" capped fl-register "${fields[@]}"
}

@test "a client holds 256 keys, however they come, and no more" {
	echo "id=a $(printf 'k%s=1 ' {1..255})" | fl-register
	fl-select -k 1 -l --hosts 1 | grep 'k255=1 .*host=0'
	fl-register --list | grep 'k255=1 .*last_round=1'
	unchanged refuses 65 "client a: more than 256 keys" capped fl-register id=a another=1
}

@test "an id or a round's key has 255 bytes" {
	local id
	id=$(repeat x 255)
	fl-register "id=$id"
	same "$(fl-select -k 1 --key "$id") $(figures 1 key)" "$id key=$id"
	unchanged refuses 65 "has 256 bytes; the limit is 255" capped fl-register "id=x$id"
	unchanged refuses 64 "--key: *has 256 bytes" capped fl-select -k 1 --key "x$id"
}

@test "a title has 32 lines" {
	titled() { seq -f 'Part %g of the title' "$1" && printf 'id,samples\na,5\n'; }
	titled 32 | fl-register
	same "$(fl-register --list --fields id,samples)" "id=a samples=5"
	titled 33 >table
	unchanged refuses 65 "table:34: *no header names a column id" capped fl-register table
}

@test "a count goes to 2^53, and other figures to 1e100" {
	fl-register id=a samples=9007199254740992 duration=1e100 bandwidth=1e-100
	fl-feedback id=a round=1 loss=-1e100
	same "$(client a samples,duration,reward)" "samples=9007199254740992 duration=1e+100 reward=6e+102"
	refuses 65 "from 0 to 2^53" capped fl-register id=a samples=9007199254740993
	refuses 65 "from 0 to 1e100" capped fl-register id=a duration=1.1e100
	refuses 65 "from 1e-100 to 1e100" capped fl-register id=a bandwidth=9e-101
	refuses 65 "within 1e100 of 0" capped fl-feedback id=a round=1 loss=-1.1e100
}

@test "rounds go to 2,000,000,000" {
	clients 1
	fl-select -k 1 --round 2000000000
	same "$(fl-feedback --close id=1 round=2000000000)" "round=2000000000 id=1 status=ok of=1"
	unchanged refuses 65 "no round follows 2000000000" capped fl-select -k 1
	unchanged refuses 64 "from 1 to 2000000000" capped fl-select -k 1 --round 2000000001
	unchanged refuses 65 "from 1 to 2000000000" capped fl-feedback id=1 round=2000000001
}

@test "the options of a draw are taken up to their bounds" {
	clients 2
	same "$(line fl-select -k 100000000 --min 1 --overcommit 1e6 --hosts 65536 --fields host)" "host=0 host=1"
	same "$(fl-select --fraction 1e-9 --lease 1e15 --time 0 --set local_steps=1e9 | wc -l)" 1
	same "$(fl-register --count --where lease=1e15 --time 1)" 1
	refuses 64 "from 1 to 100000000" capped fl-select -k 100000001
	refuses 64 "--overcommit: 1000001 is not from" capped fl-select -k 1 --overcommit 1000001
	refuses 64 "from 1 to 65536" capped fl-select -k 1 -l --hosts 65537
	refuses 64 "--fraction: 9e-10 is not from" capped fl-select --fraction 9e-10
	refuses 64 "up to 1e15 seconds" capped fl-select -k 1 --lease 1.1e15
	refuses 64 "local_steps: *from 1 to 1e+09" capped fl-select --set local_steps=1000000001
}

@test "--cover takes 256 keys, and a long record holds 288" {
	echo "id=a $(seq -s ' ' -f 'k%g=1' 255)" | fl-register
	fl-register id=b k256=1
	same "$(line fl-select --cover "$(seq -s , -f 'k%g=1' 256)")" "a b"
	refuses 64 "--cover: more than 256 keys" capped fl-select --cover "$(seq -s , -f 'k%g=1' 257)"
	same "$(fl-select -l --cover "$(seq -s , -f 'k%g=1' 28)" | wc -w)" 288
	unchanged refuses 65 "client a: more than 288 keys in its long record" \
		capped fl-select -l --cover "$(seq -s , -f 'k%g=1' 29)"
}

@test "a picture holds 8 states" {
	fl-register id=a
	fl-feedback --close id=a round=1 loss=1
	for name in {1..9}; do cp fl.state "$name"; done
	same "$(fl-status --plot - {1..8} | grep '<polyline' | cut -d "'" -f 4 | sort -u | wc -l)" 8
	refuses 64 "at most 8 states" capped fl-status --plot - {1..9}
}

@test "a picture holds 8 keys, and 100 states in 8 lines" {
	fl-register id=a
	fl-feedback --close id=a round=1 k{1..9}=1
	tee {a..i}1 a{2..101} <fl.state >/dev/null
	fl-status --plot - --seeds --fields "$(seq -s , -f k%g 8)" {b..h}1 a{1..93} >most.svg
	same "$(grep -c '<polyline' most.svg) $(grep -c '<polygon' most.svg)" "128 16"
	refuses 64 "or 100 with --seeds" capped fl-status --plot - --seeds a{1..101}
	refuses 64 "i1: it would begin another line" capped fl-status --plot - --seeds {a..i}1
	refuses 64 "at most 8 keys" capped fl-status --plot - --fields "$(seq -s , -f k%g 9)"
}

@test "a round has 256 metrics with keys of 255 bytes, also once it is compacted" {
	local key
	key=$(printf 'k%0254d' 0)
	fl-register <<<$'a\nb'
	fl-feedback id=a round=1 "$key=1" "${key}0=1" a{1..200}=1
	fl-feedback --close id=b round=1 b{1..200}=2
	fl-status --rounds >rounds
	matches "$(<rounds)" "* clock=+([0-9.]) $key=1 a1=1 * b55=2"
	fl-state compact --keep-rounds 0
	fl-status --rounds | cmp - rounds
}

@test "a round's record ends after 288 keys" {
	echo 0 >zero.txt
	# shellcheck disable=SC2016 # The trainer expands its own variables.
	fl-run --no-sync --model zero.txt --out out --rounds 1 --sites a,b,c,d --after "seq -s ' ' -f k%g=1 64" \
		-- sh -c 'cp "$FL_MODEL" "$FL_OUTPUT"; seq -s " " -f "$FL_ID%g=1" 60'
	capped fl-status --rounds >rounds
	same "$(wc -w <rounds)" 288
	matches "$(<rounds)" "* global_k64=1 *a1=1 *"
}
