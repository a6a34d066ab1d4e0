#!/usr/bin/env bats
# Tables in and out, through the commands that read and print them.
load ../common/helpers

CLIENTS='id,samples,duration,site
007,1200,1.5,Zürich
b,30,1234.25,"St. Œuf"'
REPORTS='id,samples,loss,duration
007,1200,0.25,2.5
b,30,1.125,40'

as_json() {
	awk -F, 'NR == 1 { split($0, key); next }
		{ gsub(/"/, ""); printf "{\"id\": \"%s\", \"%s\": %s, \"%s\": %s, \"%s\": \"%s\"}\n",
			$1, key[2], $2, key[3], $3, key[4], $4 }'
}

# Each of these saves the clean table on its input in another way.
TEXT_WAYS=(cat with_bom as_utf16 as_utf16be as_windows_1252 with_crlf with_remarks)
TABLE_WAYS=(as_tsv as_german with_sep_line all_quoted with_title with_odd_header with_pandas_index
	with_bare_separators)
with_bom() { printf '\xef\xbb\xbf' && cat; }
as_utf16() { with_crlf | iconv -f UTF-8 -t UTF-16; }
as_utf16be() { iconv -f UTF-8 -t UTF-16BE; }
as_windows_1252() { iconv -f UTF-8 -t WINDOWS-1252; }
with_crlf() { sed 's/$/\r/'; }
with_remarks() { sed '1i # exported\n' | sed 'G; 4a # the rest'; }
as_tsv() { tr , '\t'; }
as_german() { tr , ';' | sed -E 's/([0-9])\.([0-9])/\1,\2/g'; }
with_sep_line() { echo 'sep=;' && as_german; }
all_quoted() { tr -d '"' | sed -E 's/[^,]+/"&"/g'; }
with_title() { printf 'Trial 7, final\nExported,today\n,,,\n' && cat; }
with_odd_header() { sed '1s/.*/\U&/; 1s/ID/ Client ID/; 1s/,/ , /g'; }
with_pandas_index() { awk '{ print (NR > 1 ? NR - 2 : "") "," $0 }'; }
with_bare_separators() { sed 'a ,,,'; }
as_array() { sed '1s/^/[/; $!s/$/,/; $s/$/]/'; }
indented() { as_array | sed 's/, "/,\n  "/g'; }

# reads_alike READER TABLE: the function prints the same for each way of saving the table.
reads_alike() {
	local reader=$1 wanted way
	echo "$2" >clean.csv
	as_json <clean.csv >clean.json
	wanted=$("$reader" clean.csv)
	for way in "${TEXT_WAYS[@]}" "${TABLE_WAYS[@]}"; do
		"$way" <clean.csv >saved
		same "$way: $("$reader" saved)" "$way: $wanted"
	done
	for way in "${TEXT_WAYS[@]}" as_array indented; do
		"$way" <clean.json >saved
		same "JSON $way: $("$reader" saved)" "JSON $way: $wanted"
	done
}

registered() {
	rm -f fl.state*
	fl-register --no-sync "$1" && fl-register --list --fields id,samples,duration,site
}

reported() {
	rm -f fl.state*
	cp opened fl.state
	fl-feedback --no-sync --round 1 --close --fields id,samples,loss,duration "$1"
}

@test "a client table gives the same clients however it is saved" {
	reads_alike registered "$CLIENTS"
	same "$(registered clean.csv)" 'id=007 samples=1200 duration=1.5 site=Zürich
id=b samples=30 duration=1234.25 site="St. Œuf"'
}

@test "a feedback table gives the same reports however it is saved" {
	fl-register <<<"$CLIENTS"
	fl-select --all
	mv fl.state opened
	reads_alike reported "$REPORTS"
	same "$(reported clean.csv)" 'id=007 samples=1200 loss=0.25 duration=2.5
id=b samples=30 loss=1.125 duration=40'
}

@test "whole numbers may be spelled as spreadsheets spell them" {
	printf 'id;samples\na;1200.0\nb;1.2e3\nc;1 200\nd;1,2E+03\n' | fl-register
	same "$(fl-register --count --where samples=1200)" 4
}

@test "an ambiguous table is refused by line and cause, and registers no one" {
	printf 'id,samples\na,1\nb,"1,200"\n' >clients.csv
	refuses 65 "clients.csv:3: samples: 1,200 is ambiguous" fl-register clients.csv
	refuses 65 "standard input:3: *row of totals" fl-register <<<$'id,samples\na,1\nTotal,1'
	refuses 65 "standard input:2: *abc" fl-register <<<$'id,samples\na,abc'
	refuses 65 "standard input:2: *no id" fl-register <<<$'id,samples\n,3'
	fl-register id=z
	same "$(fl-register --count)" 1
}

@test "a header without an id column is blamed, and not the row below it" {
	printf '# exported\nclient,samples\n\na,1\n' >table
	local message='table:2: the header "client,samples" has no id column'
	refuses 65 "$message" fl-register table
	refuses 65 "$message" fl-feedback table
	refuses 65 "$message" fl-broadcast table --into 'out/{id}' --input-format csv table
	echo 1 >a.txt
	same "$(fl-allreduce --from - <<<$'model,samples\na.txt,1')" 1
	same "$(fl-register - <<<'client,samples' 2>&1)" "fl-register: standard input: no clients in it"
}

@test "NA is no value, except where it may be text" {
	fl-register id=b samples=7
	fl-register <<-END
		"","id","samples","duration","online","country"
		"1","NA",NA,1.5,NA,NA
		"2","b",#N/A,null,FALSE,"N/A"
	END
	fl-register id=c samples=NA
	same "$(fl-register --list --fields id,samples,online,country)" 'id=NA country=NA
id=b samples=7 online=no country=N/A
id=c'
	refuses 65 'samples: "NAB" is not' fl-register id=d samples=NAB
}

@test "a failed row may have NA or NaN for its figures, and an ok row only NA" {
	fl-register <<<$'a\nb\nc'
	echo 1 >a.txt
	cat >reports <<-END
		id,status,samples,loss,duration,model,xxh3
		a,ok,10,NA,2,a.txt,NA
		b,failed,NA,NA,NA,NA,NA
		c,FAILED,NaN,-nan,3,,NaN
	END
	same "$(fl-feedback --round 1 --close --quorum 1 reports)" \
		"round=1 id=a status=ok samples=10 duration=2 model=a.txt of=1"
	same "$(fl-register --list --where failed=1 --fields id,reward)" $'id=b reward=0\nid=c reward=0'
	same "$(fl-allreduce --from reports)" 1
	refuses 65 'loss: "NaN" is not a number' fl-feedback id=a status=ok loss=NaN
	refuses 65 'loss: "high" is not a number' fl-feedback id=a status=failed loss=high
}

@test "a list's heading is no client" {
	for heading in client Clients 'Site Name' hospital_id siteName; do
		run -0 --separate-stderr fl-register <<<"$heading"$'\na\nb'
		matches "$stderr" "fl-register: standard input:1: \"$heading\" is skipped as a heading*"
	done
	same "$(fl-register --list --fields id)" $'id=a\nid=b'
	fl-feedback --round 1 <<<$'client\na'
	same "$(fl-register --list --where tried=1 --fields id)" id=a
}

@test "an id may look like a heading" {
	for list in $'a\nclient' client1 'General Hospital' Madrid $'id\nsite'; do
		same "$(fl-register <<<"$list" 2>&1)" ""
	done
	same "$(fl-register --input-format ids <<<name 2>&1)" ""
	matches "$(fl-register <<<$'hospital\na' 2>&1)" '*input:1: "hospital" is read as an id; *'
	same "$(fl-register --count)" 8
	matches "$(fl-select --all --where id=site 2>&1)" '*the id "site" does not read back*'
}

@test "columns that only spaces separate get a warning, and numbered names do not" {
	for list in 'a 120' $'a 120\nb 80' $'1 120 north\n2 80 north' $'  12 a\n   7 b' \
		$'Site 1 0.5\nSite 2 0.5' $'a|120\nb|80'; do
		matches "$(fl-register <<<"$list" 2>&1)" '*input:1: "*" is read as one id; *'
	done
	matches "$(fl-register <<<$'who samples\na 120' 2>&1)" '*input:2: "a 120" is read as one id; *'
	for list in $'Site 1\nSite 2\nLab 1' $'St. Mary\nWard 3\nKings' $'1\n2' 'North - East'; do
		same "$(fl-register <<<"$list" 2>&1)" ""
	done
	same "$(fl-register --input-format ids <<<'a 120' 2>&1)" ""
	same "$(fl-feedback --round 1 <<<'Site 1' 2>&1)" ""
}

@test "a table with a row for each sample gets one warning, and updates get none" {
	printf 'client_id,scan\nnorth,n1.png\nsouth,s1.png\nnorth,n2.png\nsouth,s2.png\n' >scans.csv
	for _ in new known; do
		same "$(fl-register scans.csv 2>&1)" "fl-register: scans.csv: the id north is repeated, \
and later rows overwrite earlier ones; give each client one row"
	done
	same "$(fl-register --list --fields id,scan)" $'id=north scan=n2.png\nid=south scan=s2.png'
	printf 'id,samples\nnorth,2\nsouth,2\n' >sizes.csv
	same "$(fl-register sizes.csv id=north online=no - <<<north 2>&1)" ""
}

@test "a repeat is found anywhere in a large table, and laid to its own file" {
	seq 200000 >first
	{ seq 200000 -1 1 && echo 199999; } >second
	matches "$(fl-register --no-sync first second 2>&1)" "fl-register: second: the id 199999 is *"
}

@test "reports and deliveries get a warning for a repeated id too" {
	fl-register <<<$'a\nb'
	printf 'id,round,loss\na,1,3\nb,1,3\na,2,2\n' >rounds.csv
	same "$(fl-feedback rounds.csv id=a round=1 loss=1 2>&1)" ""
	printf 'id,epoch,loss\na,1,3\nb,1,3\na,2,2\nb,2,2\n' >epochs.csv
	same "$(fl-feedback --round 3 epochs.csv 2>&1)" \
		"fl-feedback: epochs.csv:4: the id a is repeated in round 3, and only its last report counts"
	same "$(fl-broadcast rounds.csv --into 'out/{id}' epochs.csv 2>&1 >/dev/null)" \
		"fl-broadcast: a: this id is repeated, and each of its records is passed on"
}

@test "fields among the operands form one record, and ./a=b is a file" {
	echo c >a=b
	fl-register id=a ./a=b 'site=St. Mary' - <<<d
	same "$(fl-register --list --fields id,site)" $'id=a site="St. Mary"\nid=c\nid=d'
	refuses 65 "command line: *holds several fields" fl-register 'id=e samples=3'
	refuses 65 "command line: * is not UTF-8" fl-register id=e $'site=Z\xfcrich'
	refuses 66 "absent.csv: No such file" fl-register absent.csv
}

@test "long remarks above a table are passed over, and counted as lines" {
	seq -f '# remark %g' 20000 >table
	printf 'id,samples\na,1\nb,many\n' >>table
	refuses 65 "table:20003: samples" fl-register table
}

@test "no key makes a remark of the line that it leads" {
	fl-register <<<$'id,# of visits\na,3'
	same "$(fl-register --list --fields '# of visits,id')" "n_of_visits=3 id=a"
	same "$(fl-register --count --where '#_of_visits>2')" 1
	refuses 65 "the key * has =, a quote" fl-register <<<$'id,\x60\x60\x60a\nb,1'
}

@test "a name that is too long for any file is a missing input" {
	refuses 66 "File name too long" fl-register "$(printf '%0300d' 0)"
	refuses 66 "File name too long" fl-model info "$(printf '%0300d' 0)"
}

@test "--input-format overrides what the content suggests" {
	refuses 65 "--input-format ids" fl-register <<<'a,b'
	fl-register --input-format ids <<<$'a,b\nid=c'
	same "$(fl-register --list --fields id)" $'id=a,b\nid="id=c"'
	refuses 64 '"xml" is not one of' fl-register --input-format xml
}

@test "ids and values stay text in every format, and read back the same" {
	printf '%s\n' 'id=../x note=@a' 'id="=1+1" note="\u001b[2J"' 'id=<b> note=-2.5' >awkward
	fl-register awkward
	fl-register --list --fields id,note >wanted
	same "$(fl-register --list --fields id,note --format csv | LC_ALL=C sort)" \
		"'=1+1,\"'\"\"\\u001b[2J\"\"\"
../x,'@a
<b>,-2.5
id,note"
	for format in records tsv csv jsonl; do
		fl-register --list --fields id,note --format $format | fl-register -s $format.state
		fl-register -s $format.state --list --fields id,note | diff wanted -
	done
}
