#!/usr/bin/env bats
# The encodings of tables and lists, in each command that reads them.
load ../common/helpers

saved_as() { iconv -f UTF-8 -t "$1"; }

# Each of these commands reads a table of reports on standard input.
READERS=('fl-register' 'fl-feedback --round 1' 'fl-broadcast model.txt --into out/{id}'
	'fl-allreduce --from -' 'fl-register --remove' 'fl-state erase -')

@test "--encoding gives the right letters, in every command" {
	echo 1 >model.txt
	printf 'id,model\nŁódź,model.txt\n' | saved_as WINDOWS-1250 >table
	{
		fl-register --encoding windows-1250 table
		fl-register --list --fields id
		fl-feedback --encoding cp1250 --round 1 --close --fields id table
		fl-broadcast --encoding cp1250 model.txt --into 'out/{id}' --fields id table
		fl-allreduce --encoding cp1250 --from table --explain --fields id
	} >printed 2>&1
	same "$(<printed)" $'id=Łódź\nid=Łódź\nid=Łódź\nid=Łódź'
	fl-register --encoding cp1250 --remove <table
	same "$(fl-register --count)" 0
	fl-state erase --encoding cp1250 - <table
	run -1 grep Łódź fl.state
}

@test "Windows-1252 is read unasked, and every command shows the first word that depends on it" {
	echo 1 | tee model.txt >other.txt
	printf 'id,model,town\na,model.txt,Stara Łódź 2\nb,other.txt,Kraków\n' |
		saved_as WINDOWS-1250 >table
	for reader in "${READERS[@]}"; do
		read -ra words <<<"$reader"
		run -0 --separate-stderr "${words[@]}" <table
		same "$stderr" "${words[0]}: standard input:2: not UTF-8, so read as Windows-1252, \
which gives \"£ódŸ\"; name the encoding with --encoding"
	done
}

@test "the word is shown whole, even if a read ends inside it" {
	{ printf '# %065529d\n' 0 && echo Besançon-Sud | saved_as WINDOWS-1252; } >list
	matches "$(fl-register list 2>&1)" '*list:2: * "Besançon";*'
	{ printf '# %065526d\n' 0 && echo Besançon-Sud | saved_as WINDOWS-1252; } >list
	matches "$(fl-register list 2>&1)" '*list:2: * "Besançon";*'
	same "$(fl-register --list --fields id)" id=Besançon-Sud
}

@test "UTF-8, UTF-16 and an encoding that is named get no warning" {
	for encoding in UTF-8 UTF-16 UTF-16LE UTF-16BE; do
		same "$(echo Zürich | saved_as $encoding | fl-register 2>&1)" ""
	done
	for encoding in UTF-8 UTF-16 UTF-32 WINDOWS-1252 MACINTOSH; do
		same "$(echo Zürich | saved_as $encoding | fl-register --encoding $encoding 2>&1)" ""
	done
	same "$(fl-register --list --fields id)" id=Zürich
}

@test "a last letter that could have taken an accent is not lost" {
	printf Hue | fl-register --encoding WINDOWS-1258
	printf An | fl-register --encoding WINDOWS-1258
	same "$(fl-register --list --fields id)" $'id=An\nid=Hue'
}

@test "bytes that are not in the encoding are refused by line, and so is an unknown encoding" {
	{ seq 30000 && printf 'Z\xfcrich\n' && seq 30001 30100; } >list
	refuses 65 "list:30001: the text is not valid UTF-8" fl-register --encoding UTF-8 list
	refuses 65 "list:30001: the text is not valid ASCII" fl-register --encoding ASCII list
	printf 'a\n\x93' >list
	refuses 65 "list:2: the text is not valid SJIS" fl-register --encoding SJIS list
	printf '\0\x11\0\0' >list # iconv lets this pass, though Unicode ends just before it.
	refuses 65 "list:1: the text is not valid UCS-4" fl-register --encoding UCS-4 list
	refuses 64 '--encoding: "klingon" is unknown' fl-register --encoding klingon list
	refuses 64 '--encoding: "" is unknown' fl-register --encoding '' list
	refuses 64 '--encoding: not an option of compact' fl-state compact --encoding UTF-8
}
