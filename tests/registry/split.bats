#!/usr/bin/env bats
# fl-split: the ways to deal, tables as people save them, and its refusals.
# shellcheck disable=SC2016,SC2154 # The scripts are awk's; `run` sets stderr.
load ../common/helpers

# table ROWS CLASSES: write ./table, whose rows are numbered and whose classes take turns.
table() { seq "$1" | awk -v k="$2" 'BEGIN { print "n,label" } { print $1 "," $1 % k }' >table; }

deal() { fl-split --no-sync --into 'data/{id}' "$@"; }

# rows FILE...: the files' rows, without their headers.
rows() { awk 'FNR > 1' "$@"; }

# all_dealt FILE...: each row of ./table is in one file, and each file is in the table's order.
all_dealt() {
	same "$(awk 'FNR == 1' "$@" | uniq)" n,label
	same "$(awk -F, 'FNR > 2 && $1 <= last; { last = $1 }' "$@")" ""
	cmp <(rows "$@" | sort -n) <(rows table)
}

# counted: the records that the files in ./data call for.
counted() { (cd data && wc -l -- *) | awk '$2 != "total" { print "id=" $2, "samples=" $1 - 1 }' | sort -V; }

# quotas: a line "ROWS FILE CLASS" for each class that a client holds.
quotas() { awk -F, 'FNR > 1 { n[FILENAME " " $2]++ } END { for (k in n) print n[k], k }' data/*; }

@test "an even deal gives every row to one client, and fl-register takes its records" {
	table 1000 1
	deal table --clients 7 | tee clients | fl-register
	all_dealt data/*
	same "$(<clients)" "$(counted)"
	same "$(cut -d = -f 3 clients | sort -u | xargs)" "142 143"
	same "$(fl-register --count)" 7
	# A random seventh of 1 to 1000 has a mean of 500, give or take 22, and uneven gaps.
	same "$(rows data/1 | awk -F, '{ sum += $1 } END { print (sum / NR - 500) ^ 2 < 80 ^ 2 }')" 1
	(($(rows data/1 | awk -F, '{ print $1 - last; last = $1 }' | sort -u | wc -l) > 10))
}

@test "the seed fixes the files, from a file or a pipe, on every machine" {
	table 500 5
	local options=(--clients 4 --by label --dirichlet 0.3)
	deal table "${options[@]}" --seed 1
	same "$(cat data/* | cksum)" "2753308992 2924"
	mv data first
	deal "${options[@]}" --seed 1 < <(cat table)
	diff -r first data
	deal table "${options[@]}" --seed 2
	run -1 diff -r first data
}

# distance FORMULA: Kolmogorov's distance between client 1's shares of 1,000 classes of 200 rows
# and the distribution function FORMULA of x, in thousandths. Chance exceeds 61 once in 1,000 tries.
distance() {
	rows data/1 | awk -F, '{ held[$2]++ } END {
		for (class = 0; class < 1000; class++) classes[held[class] + 0]++
		for (n = 0; n < 200; n++) {
			x = (n + 0.5) / 200
			gap = (below += classes[n]) / 1000 - ('"$1"')
			if (gap ^ 2 > most) most = gap ^ 2
		}
		print int(1000 * sqrt(most)) }'
}

@test "a client's shares follow the Dirichlet distribution's marginal, Beta(a, (n - 1) a)" {
	table 200000 1000
	local arcsine='2 / 3.14159265 * atan2(sqrt(x), sqrt(1 - x))'
	deal table --by label --seed 1 --clients 2 --dirichlet 0.5
	(($(distance "$arcsine") <= 61))
	deal table --by label --seed 2 --clients 2 --dirichlet 1
	(($(distance "$arcsine") > 61))
	deal table --by label --seed 3 --clients 2 --dirichlet 2
	(($(distance '3 * x ^ 2 - 2 * x ^ 3') <= 61))
	deal table --by label --seed 4 --clients 5 --dirichlet 0.25
	(($(distance 'x ^ 0.25') <= 61))
	deal table --by label --seed 5 --clients 5 --dirichlet 1
	(($(distance '1 - (1 - x) ^ 4') <= 61))
}

@test "the shares of many clients have the Dirichlet distribution's spread" {
	table 200000 200
	deal table --by label --seed 1 --clients 50 --dirichlet 0.3 >clients
	same "$(<clients)" "$(counted)"
	# A class's squared shares add up to (a + 1) / (n a + 1) on average, which is 0.0813. The mean of
	# 200 classes has a standard error of 0.0016.
	same "$(quotas | awk '{ s += ($1 / 1000) ^ 2 / 200 } END { print (s - 0.0813) ^ 2 < 0.005 ^ 2 }')" 1
}

@test "the least alpha gives each class to one client, and the largest shares it evenly" {
	table 1200 30
	deal table --by label --clients 4 --dirichlet 1e-100
	same "$(quotas | cut -d ' ' -f 1 | uniq -c | xargs)" "30 40"
	deal table --by label --clients 4 --dirichlet 1e100
	same "$(quotas | cut -d ' ' -f 1 | uniq -c | xargs)" "120 10"
}

@test "rounding favours no client, even in classes of one row" {
	table 3000 3000
	deal table --by label --clients 3 --dirichlet 1 >clients
	same "$(awk -F = '$3 > 900 && $3 < 1100' clients | wc -l)" 3
}

@test "--classes gives each client that many, and each class about as many holders" {
	table 1000 10
	deal table --by label --clients 11 --classes 3
	all_dealt data/*
	same "$(quotas | cut -d ' ' -f 2 | sort | uniq -c | awk '{ print $1 }' | uniq -c | xargs)" "11 3"
	same "$(quotas | cut -d ' ' -f 1 | sort -u | xargs)" "25 33 34"
	refuses 65 "table: --classes is 11, but the table has only 10" deal table --by label --clients 2 --classes 11
	refuses 65 "3 clients with --classes 3 cannot hold all 10" deal table --by label --clients 3 --classes 3
	refuses 65 "class 1 has too few rows (100) for the 101 clients" deal table --by label --clients 101 --classes 10
}

@test "a column of ids names the clients, and no id leaves its folder" {
	printf '%s\n' x,Site 1,../up 2,007 '3,"St. Mary, east"' 4,7 '5, 007' >table
	same "$(deal table --by site)" 'id=../up samples=1
id=007 samples=2
id="St. Mary, east" samples=1
id=7 samples=1'
	same "$(find . -type f | LC_ALL=C sort | xargs)" \
		"./data/%2E.%2Fup ./data/007 ./data/7 ./data/St.%20Mary%2C%20east ./table"
	same "$(<data/007)" $'x,Site\n2,007\n5, 007'
}

@test "a client without rows gets the header, samples=0 and a warning" {
	table 2 1
	run -0 --separate-stderr deal table --clients 5
	same "$stderr" "fl-split: 3 of 5 clients got no rows; --min-rows 1 prevents that"
	same "$output" "$(counted)"
	all_dealt data/{1..5}
}

@test "--min-rows draws again, and gives up with the best that it reached" {
	table 400 4
	local options=(table --by label --clients 10 --dirichlet)
	refuses 65 "table: 400 rows are too few for 10 clients with --min-rows 41" deal "${options[@]}" 1 --min-rows 41
	refuses 65 "none of 1000 draws met --min-rows 1, and the best met 0" deal "${options[@]}" 1e-9 --min-rows 1
	[[ ! -e data ]]
	(($(deal "${options[@]}" 0.5 | awk -F = '$3 < 20' | wc -l) > 0))
	same "$(deal "${options[@]}" 0.5 --min-rows 20 | awk -F = '$3 < 20')" ""
	all_dealt data/*
}

@test "--min-rows leaves out the small clients of a column of ids" {
	printf '%s\n' user a b b c b c >table
	refuses 65 "no client meets --min-rows 4; the largest has 3" deal table --by user --min-rows 4
	run -0 --separate-stderr deal table --by user --min-rows 2
	same "$output" $'id=b samples=3\nid=c samples=2'
	same "$output" "$(counted)"
	same "$stderr" "fl-split: --min-rows: left out 1 of 3 clients, with their rows"
}

@test "held-out rows go to one file or to one for each client, and to no other" {
	table 1000 4
	same "$(deal table --clients 250 --holdout 0.1 --holdout-into test)" "$(counted)"
	same "$(rows test | wc -l)" 100
	all_dealt data/* test
	rm -r data
	same "$(deal table --by label --holdout 0.2 --holdout-into 'tests/{id}' --fields samples | uniq)" samples=200
	same "$(rows tests/3 | cut -d , -f 2 | uniq -c | xargs)" "50 3"
	all_dealt data/* tests/*
}

# keeps HEAD ROW_A ROW_B [ENCODING [OPTION...]]: printf's formats for a header and for rows with the
# labels a and b. The clients' files must have those very bytes.
keeps() {
	# shellcheck disable=SC2059 # They are formats.
	saved() { printf "$1" | iconv -f UTF-8 -t "$2"; }
	saved "$1$2$3$2" "${4-UTF-8}" >table
	same "$(deal table --by label "${@:5}")" $'id=a samples=2\nid=b samples=1'
	cmp data/a <(saved "$1$2$2" "${4-UTF-8}")
	cmp data/b <(saved "$1$3" "${4-UTF-8}")
}

@test "rows keep their bytes, however the table was saved" {
	keeps 'x,label\n' '"1,\n""2""\r\n",a\n' ' 3 ,"b"\n'
	keeps '\xef\xbb\xbflabel;x\r\n' 'a;1,5\r\n' 'b;"two\nlines"\r\n'
	keeps 'x\tlabel\r' '\ta\r' '5" nail\tb\r'
	keeps 'Survey of 2026\n\nx|label|\n' '#1|a|\n' '=2|b|\n'
	keeps 'sep=;\nx,y;label\n' '1;a\n' '2;b\n'
	keeps '# x,label\n' '1,a\n' '2,b\n'
	keeps '\xef\xbb\xbfx\tlabel\r\n' 'č\ta\r\n' '😀\tb\r\n' UTF-16BE
	keeps 'x,label\n' 'e,a\n' 'é,b\n' Windows-1252
	keeps 'x,label\n' '表,a\n' 'ソ,b\n' SHIFT_JIS --encoding SHIFT_JIS
	keeps "$(seq -f p%g -s ';' 784);label\n" "$(seq -s ';' 784);a\n" "$(seq -s ';' 784);b\n"
}

@test "a CRLF that two reads cut in half stays whole, and a last row gets one" {
	# The CR of row a is byte 65,536, and lies past the lines that are searched for a header.
	printf '%s\r\n' label,x c,{10..49} >table
	printf 'a,%065284d\r\nb,2' 1 >>table
	deal table --by label
	cmp data/a <(sed -n '1p; 42p' table)
	cmp data/b <(printf 'label,x\r\nb,2\r\n')
}

@test "blank lines, comments and a repeated header are no rows" {
	printf '%s\n' '# made today' '#;label' '1;a' '' ';' '# a note' '#;label' '2;b' >table
	same "$(deal table --clients 1)" "id=1 samples=2"
	same "$(<data/1)" $'# made today\n#;label\n1;a\n2;b'
}

@test "a table without a header is warned of, and dealt whole with --no-header" {
	printf '\xef\xbb\xbf1,a\n2,b\n' >table
	run -0 --separate-stderr deal table --clients 1
	same "$stderr" "fl-split: table:1: the header has the number 1; if it is a row, give --no-header"
	deal table --no-header --by 2
	cmp <(cat data/a data/b) <(printf '\xef\xbb\xbf%s\n' 1,a 2,b)
	refuses 64 "--by: with --no-header, give a column's number from 1 to 2" deal table --no-header --by 3
}

@test "a bad table is refused with its line, before any file is written" {
	# shellcheck disable=SC2059 # It is a format.
	bad() { printf "$1" >table && refuses 65 "table:$2" deal table "${3---by=label}"; }
	bad '' "1: the table is empty"
	bad 'x,label\n' "1: the table has no rows"
	bad '{"label": 1}\n' "1: this is not a table"
	bad 'x,y\n1,2\n' '1: the header "x,y" has no column label'
	bad 'label,Label\n1,2\n' "1: columns 1 and 2 are both named label"
	bad 'x,label\n"1\n",a\n2\n' "4: the row has 1 cell, but the header names 2"
	bad 'x,label\n1,5,a\n' "2: the row has 3 cells, but the header names 2"
	bad 'Survey;\nx;label\n1;a\n' "2: the row has 2 cells, * put # before a title" --clients=2
	bad 'x,label\n1,a\n"2,b\n3,c\n' "3: a quote is not closed"
	bad 'x,label\n1,\n' "2: the row has no value in the column label"
	bad 'x,label\n1,a\ny,label\n' "3: this looks like another header"
	bad 'x,label\n1,a\n1,Total\n' '3: "Total" looks like a row of totals'
	bad 'x,label\n1,"a\nb"\n' "2: the id * has a control character"
	refuses 66 "absent: No such file" deal absent --clients 2
	[[ ! -e data ]]
}

@test "no output replaces the table or another output" {
	table 4 2
	mkdir data
	cp table data/2
	refuses 64 "data/2: this output would replace the table" deal ./data/2 --clients 2
	refuses 64 "data/2: this output would replace the table" deal --clients 2 <data/2
	refuses 64 "table: this output would replace" deal table --clients 2 --holdout 0.5 --holdout-into table
	same "$(ls data)" 2
	cmp table data/2
	refuses 64 "./data/1: two outputs would be this one file" \
		deal table --clients 2 --holdout 0.5 --holdout-into ./data/1
}

@test "options that do not make one deal are refused" {
	refuses 64 "--into is needed" fl-split --clients 2
	refuses 64 "has no {id}" fl-split --clients 2 --into data
	refuses 64 "is not a file's name" fl-split --clients 2 --into '{id}/'
	refuses 64 "give --clients, or --by" deal
	refuses 64 "--by with --clients needs --dirichlet or --classes" deal --clients 2 --by x
	refuses 64 "need --clients and --by" deal --clients 2 --dirichlet 1
	refuses 64 "give only one" deal --clients 2 --by x --dirichlet 1 --classes 1
	refuses 64 "--dirichlet: 0 is not from" deal --dirichlet 0
	refuses 64 '--holdout: "20" is not a share' deal --holdout 20
	refuses 64 "go together" deal --clients 2 --holdout 0.2
	refuses 64 "must differ from --into" deal --clients 2 --holdout 0.2 --holdout-into 'data/{id}'
	refuses 64 "b: give one table" deal --clients 2 a b
	refuses 64 "--clients: * from 1 to 1000000" deal --clients 1000001
	table 21 21
	refuses 65 "21 classes times 1000000 clients is over the limit" deal table --clients 1000000 --by label --classes 1
}

@test "a table larger than the memory used goes to more clients than may be open" {
	seq 40000 | awk 'BEGIN { print "n,label" } { printf "%d,%01000d\n", $1, 0 }' >table
	within_memory 28 prlimit --nofile=20 fl-split table --no-sync --clients 100 --into 'data/{id}'
	all_dealt data/*
}
