load ../common/helpers
load ../common/selection

@test "registering again updates the keys given, and keeps one record and its feedback" {
	fl-register id=a samples=10 zone=north
	fl-feedback id=a reward=7 round=1
	fl-register client_id=a num_examples=1.2e3
	same "$(fl-register --list)" "id=a samples=1200 zone=north reward=7 tried=1 failed=0 chosen=0 last_round=1"
	fl-status | grep -x 'samples   1200'
}

@test "registering the same table again writes nothing" {
	clients 20 'samples=3 available=1-2'
	unchanged clients 20 'samples=3.0 available=1-2'
}

@test "a large table gives one state, whoever writes while it is read" {
	seq 30000 | sed 's/.*/id=& samples=&/' >rows
	fl-register -s plain id=7 zone=a
	fl-register -s plain rows
	fl-register -s plain rows rows
	mkfifo slow
	spawn fl-register slow
	{
		cat rows
		fl-register id=7 zone=a
	} >slow
	wait $!
	cmp fl.state plain
	rm plain.idx
	same "$(fl-register --list | cksum)" "$(fl-register -s plain --list | cksum)"
	echo id=last samples=bad >>rows
	refuses 65 "rows:30001" fl-register -s new rows
	[ ! -e new ]
}

@test "a large file that is refused at its end leaves the state as it was" {
	clients 3
	seq -f 'id=new%g samples=5' 100000 >rows
	echo id=2 >known
	echo id=last samples=bad >bad
	unchanged refuses 65 "bad:1: samples" fl-register rows bad
	unchanged refuses 1 "2: already registered" fl-register --new rows known
	unchanged refuses 65 "bad:1: samples" fl-register --new known rows bad
	same "$(fl-register --count)" 3
	fl-register --new <rows
	same "$(fl-register --count --where samples=5) $(client new100000 samples)" "100000 samples=5"
}

@test "a table without rows gets a warning, but an empty pipe does not" {
	echo id,samples >empty.csv
	same "$(fl-register empty.csv 2>&1)" "fl-register: empty.csv: no clients in it"
	same "$(true | fl-register 2>&1)$(fl-register --count)" 0
}

@test "--new refuses a known id with 1, and changes nothing" {
	fl-register --new id=a samples=1
	printf 'b\na\n' >known
	printf 'b\nb\n' >twice
	unchanged refuses 1 "a: already registered" fl-register --new known
	unchanged refuses 1 "b: already registered" fl-register --new twice
}

@test "--remove deletes the present and ignores the unknown; a client that returns has its history" {
	clients 4 zone=a
	fl-feedback id=1 reward=7 round=1
	fl-register --remove 1 nobody
	unchanged fl-register --remove 1
	fl-register --list --where 'id=2' | fl-register --remove
	same "$(line fl-select --all)" "3 4"
	fl-register --new id=1
	same "$(client 1 id,zone,reward,tried)" "id=1 reward=7 tried=1"
}

@test "--unset takes keys away, and selection follows" {
	clients 3 'samples=5 zone=a online=no available=0-1 duration=9 compute=10'
	fl-feedback id=1 duration=4 round=1
	fl-register --unset 'Zone,size' --unset online,available,duration 1 nobody
	same "$(client 1 id,samples,zone,online,compute,duration)" "id=1 compute=10 duration=18"
	same "$(fl-select --all --time 5)" 1
	fl-register --list --where zone=a | fl-register --unset zone
	same "$(fl-register --count --where 'samples=5')" 2
	same "$(unchanged fl-register --unset zone,zoen 2 2>&1)" "fl-register: --unset: none of these clients has zone, zoen"
	unchanged refuses 64 "cannot do without its id" fl-register --unset cid 1
	unchanged refuses 64 "not a list of keys" fl-register --unset zone=a 1
	unchanged refuses 65 "operand 2: " fl-register --unset compute 1 ''
}

@test "--list sorts ids naturally, and --where sees aliases, defaults and history" {
	printf '%s\n' 'id=c10 samples=5' 'id=c2 samples=50 online=FALSE' 'id=007 samples=500' id=7 | fl-register
	fl-feedback id=c10 status=failed round=1
	ids() { line table fl-register --list --fields id "$@"; }
	same "$(ids)" "007 7 c2 c10"
	same "$(ids --where 'size>=50'),$(ids --where cid=7),$(ids --where 'id~^c' --where online=yes)" "007 c2,7,c10"
	same "$(ids --where 'failed>0'),$(ids --eligible)" "c10,007 7 c10"
	same "$(fl-register --count) $(fl-register --count --where 'samples<100')" "4 2"
	refuses 64 "no client has the key smaples" fl-register --count --where 'smaples>1'
	refuses 64 "smaples" fl-register --list --fields id,smaples
}

@test "a client outside the sample bounds stays registered and counts for nothing" {
	printf 'id=%s samples=%s\n' a 9 b 10 c 20 d 21 | fl-register
	fl-select --set min_samples=10 --set max_samples=20
	same "$(fl-register --count) $(line fl-select --all)" "4 b c"
	same "$(fl-status | sed -n 1,2p)" $'clients   2 (2 eligible, 0 tried), 2 more outside the sample bounds\nsamples   30'
}

@test "an untried client's reward is the samples that a round trains" {
	printf 'id=%s samples=%s\n' a 40 b 4000 | fl-register
	same "$(line fl-register --list --fields reward)" "reward=40 reward=600"
}

@test "a reported duration stands until the client's timing is registered anew" {
	fl-register id=a compute=10
	same "$(client a duration)" duration=18
	fl-feedback id=a duration=5 round=1
	fl-register id=a compute=10 zone=b
	same "$(client a duration)" duration=5
	fl-register id=a duration=2m
	same "$(client a duration)" duration=120
}

@test "a client that is never available is not eligible, and a trace without a period runs once" {
	printf '%s\n' 'id=a available=never' 'id=b available=1e3-2e3' | fl-register
	same "$(for time in 0 1500 3500; do fl-register --count --eligible --time $time; done | paste -sd ' ')" "0 1 0"
}

@test "one bad row rejects the batch, by line and cause" {
	fl-register id=old
	bad() {
		printf 'id=good\n%s\n' "$1" >rows
		unchanged refuses 65 "rows:2: $2" fl-register rows
	}
	bad 'samples=3' 'the row has no id'
	bad 'id=a samples=abc' 'samples: "abc" is not a whole number'
	bad 'id=a samples=-1' 'samples: "-1" is not a whole number'
	bad 'id=a duration=nan' 'duration: "nan" is not a number of seconds'
	bad 'id=a bandwidth=0' 'bandwidth: "0" is not a number'
	bad 'id=a online=perhaps' 'online: "perhaps" is not yes or no'
	bad 'id=a available=10-' 'available: "10-" is not like'
	bad 'id=a available=10-20,5-8' 'available: the times go backwards at 5-8'
	bad 'id=a @was=ok' '@was: a key may not start with @'
	refuses 65 "no id" fl-register -s new samples=1
	[ ! -e new ]
}

@test "a table of clients has every client's columns" {
	printf '%s\n' 'id=a zone=x' 'id=b samples=3' | fl-register
	same "$(fl-register --list --format csv)" "id,zone,samples,duration,reward,tried,failed,chosen,last_round,lease,lease_key
a,x,,,1,0,0,0,,,
b,,3,,3,0,0,0,,,"
}

@test "the registry's commands load neither libarchive nor OpenSSL" {
	local name
	for name in register select feedback; do
		readelf -d "$FL_BUILD/bin/fl-$name" | grep NEEDED >needed
		run ! grep -E 'archive|ssl|crypto|jansson' needed
	done
}

@test "--where reads the value of a key with a meaning as that key does, or refuses it" {
	printf '%s\n' 'id=a duration=30 samples=5 period=1h' 'id=b duration=90 online=no period=60' | fl-register
	ids() { line table fl-register --list --fields id --where "$1"; }
	same "$(ids 'duration<1m'),$(ids online=true),$(ids online=0),$(ids period=3600),$(ids 'period<=1m')" a,a,b,a,b
	same "$(ids samples=),$(ids 'samples~^5'),$(ids 'samples<5.5'),$(ids 'Client ID = b')" b,a,a,b
	local condition
	for condition in 'samples>1k' 'size>1,000' 'tried=none' 'duration<soon' online=maybe; do
		refuses 64 "--where '$condition': * is not " fl-register --count --where "$condition"
	done
}

@test "--remove and --release refuse a field or a file where an id belongs" {
	clients 2
	fl-register --list >list
	unchanged refuses 64 "id=1: give the id alone, as 1" fl-register --remove 2 id=1
	unchanged refuses 64 "list: that is a file, not a client" fl-register --release list
	printf '%s\n' list id=1 | fl-register --input-format ids
	fl-register --remove list id=1
	unchanged fl-register --remove list id=1
	same "$(line fl-select --all)" "1 2"
}
