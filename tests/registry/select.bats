load ../common/helpers
load ../common/selection

# chi_squared LIMIT: read lines of "OBSERVED EXPECTED". Their chi-squared must be under LIMIT.
chi_squared() { awk -v limit="$1" '{ sum += ($1 - $2) ^ 2 / $2 } END { print sum; exit !(NR && sum < limit) }'; }

@test "a recorded round prints its cohort again and changes nothing" {
	clients 100
	fl-select -k 5 --round 7 >first
	sort -nc first
	clients 200
	unchanged fl-select -k 9 --round 7 --seed 5 >again
	cmp first again
	unchanged run -0 --separate-stderr fl-select -k 5 --round 7 --set policy=oort
	same "$stderr" "fl-select: round 7: already chosen, so this was not set: policy=oort"
	same "$(fl-select -k 1 --fields round)" round=8
}

@test "a draw follows the seed and the round, and not the order of registration" {
	seq 100 | fl-register
	seq 100 | tac | fl-register -s other
	local policy
	for policy in random oort weighted power-of-choice; do
		same "$(line fl-select -k 5 --set policy=$policy)" "$(line fl-select -s other -k 5 --set policy=$policy)"
	done
	{
		line fl-select -k 5 --dry-run
		line fl-select -k 5 --dry-run --seed 1
		line fl-select -k 5 --dry-run --set seed=2
		line fl-select -k 5 --dry-run --round 9
	} >draws
	same "$(sort -u draws | wc -l)" 4
	same "$(line fl-select -k 5 --set seed=1)" "$(sed -n 2p draws)"
	same "$(line table fl-register --list --fields id)" "$(line seq 100)"
}

@test "uniform draws pass a chi-squared test" {
	clients 50
	draw-many 5 10000 | awk '{ print $2, 1000 }' | chi_squared 85.4 # p = 0.001 at 49 degrees
}

@test "weighted draws pass a chi-squared test, and leave the empty for last" {
	seq 20 | sed 's/.*/id=& samples=&/' | fl-register
	fl-select --set policy=weighted
	draw-many 1 21000 | awk '{ print $2, $1 * 100 }' | chi_squared 43.8 # p = 0.001 at 19 degrees
	fl-register id=empty samples=0
	same "$(line fl-select -k 20)" "$(line seq 20)"
}

@test "round-robin takes turns exactly, and lets one who was away go next" {
	clients 5
	fl-select --set policy=round-robin
	same "$(for _ in 1 2 3 4 5; do line fl-select -k 2; done | paste -sd ,)" "1 2,3 4,1 5,2 3,4 5"
	fl-register id=1 online=no
	same "$(line fl-select -k 3)" "2 3 4"
	fl-register id=1 online=yes
	same "$(fl-select -k 1)" 1
}

@test "power-of-choice keeps the candidates with the highest loss, the unknown first" {
	clients 20 samples=10
	seq 19 | sed 's/.*/id=& loss=&/' | fl-feedback --round 1
	fl-select --set policy=power-of-choice
	fl-select -k 3 --explain | grep pool=candidate >candidates
	same "$(line cut -d= -f6 candidates)" "no no no yes yes yes"
	same "$(line fl-select -k 3 --set candidates=100)" "18 19 20"
}

@test "the cohort's size comes from -k, --fraction, --all, --min and --overcommit" {
	clients 100
	size() { fl-select "$@" | wc -l; }
	same "$(size --all) $(size --fraction 0.29) $(size --fraction 0.001) $(size --fraction 0.01 --min 7)" "100 29 1 7"
	same "$(size -k 10 --overcommit 1.3) $(size -k 4 --overcommit 1.3) $(size -k 90 --overcommit 2)" "13 5 100"
	same "$(size -k 500 --min 3) $(size -k 3 --min 50)" "100 3"
}

@test "too few clients is 75, says why, and records nothing" {
	clients 6 'samples=50 zone=a'
	printf '%s\n' 'id=1 online=no' 'id=2 samples=5' 'id=3 zone=b' | fl-register
	unchanged refuses 75 "3 eligible, 4 needed (6 registered, 1 not asked for, 1 outside the sample bounds, 1 offline or leased)" \
		fl-select -k 4 --where zone=a --set min_samples=10
	unchanged refuses 75 "5 eligible, 10 needed" fl-select -k 2 --min 10
}

@test "--wait wakes for a change, even before there is a state, and only then counts" {
	spawn fl-select --fraction 1 --min 3 --wait 60 --where zone=a >chosen
	local waiter=$!
	eventually grep -qs '^inotify' "/proc/$waiter/fdinfo/"{3,4,5}
	fl-register id=a
	clients 5 zone=a
	wait "$waiter"
	same "$(line cat chosen)" "1 2 3 4 5"
}

@test "--wait that runs out is 75, and draws nobody" {
	clients 3
	unchanged refuses 75 "after 0.05s: fl.state: too few clients: 3 eligible, 10 needed" fl-select -k 2 --min 10 --wait 50ms
	refuses 75 "after 0.01s: absent: no such state" fl-select -s absent -k 1 --wait 10ms
	refuses 66 "absent: no such state" fl-select -s absent -k 1
}

@test "long records give the share, the duration and whether the client stays online" {
	fl-register <<-END
		id=a samples=30 duration=5 site="St. Mary's" available=0-20 period=100
		id=b samples=10 duration=15 available=0-20 period=100
	END
	run -0 fl-select --all -l --time 110 --round 1
	same "$output" "round=1 id=a samples=30 site=\"St. Mary's\" available=0-20 period=100 share=0.75 duration=5 online_at_end=yes
round=1 id=b samples=10 available=0-20 period=100 share=0.25 duration=15 online_at_end=no"
	fl-feedback id=a duration=50
	same "$(fl-select --all -l --round 1)" "$output"
}

@test "--hosts balances the durations" {
	printf 'id=%s duration=%s\n' a 2 b 8 c 3 d 5 e 4 f 2 | fl-register
	same "$(table fl-select --all --hosts 2 --fields host,duration | awk '{ load[$1] += $2 } END { print load[0], load[1] }')" "13 11"
	same "$(line table fl-select --all --hosts 9 --fields host)" "4 0 3 1 2 5"
}

@test "--dry-run and --explain choose as the real draw will, and record nothing" {
	clients 30
	unchanged fl-select -k 4 --dry-run --set policy=weighted >dry
	unchanged fl-select -k 4 --explain --set policy=weighted >explained
	fl-select -k 4 --set policy=weighted | cmp - dry
	sed -n 's/^id=\([0-9]*\) tried=0 score=1 pool=all chosen=yes/\1/p' explained | cmp - dry
	same "$(wc -l <explained)" 30
}

@test "--cover meets the demands with few clients, or says what is lacking" {
	printf 'id,cat,dog\na,50,0\nb,30,30\nc,0,45\nd,5,5\n' | fl-register
	run -0 fl-select --cover cat=70,dog=40 --fields id,take_cat,take_dog
	same "$output" $'id=a take_cat=40\nid=b take_cat=30 take_dog=30\nid=c take_dog=10'
	unchanged refuses 75 "the best 2 clients leave unmet: dog=10" fl-select --cover cat=70,dog=40 -k 2
	unchanged refuses 75 "unmet: cat=15" fl-select --cover cat=100
	fl-register id=e cat=many
	unchanged refuses 65 'client e: cat: "many" is not a count' fl-select --cover cat=1
}

@test "--set alone opens no round, and a repeat writes nothing" {
	fl-select --set policy=oort --set model_size=2M
	unchanged fl-select --set policy=oort --set model_size=2097152
	same "$(fl-status --rounds)" ""
	fl-status | grep -x 'settings  policy=oort model_size=2097152'
}

@test "FedScale's names for settings are taken" {
	fl-select --set sample_seed=7 --set filter_less=32 --set exploration_alpha=0.5
	fl-status | grep -x 'settings  policy=random seed=7 min_samples=32 exploration_alpha=0.5'
}

@test "mistakes on the command line are 64 and change nothing" {
	clients 3
	unchanged refuses 64 "unrecognized option '--bogus'" fl-select -k 1 --bogus
	unchanged refuses 64 "polcy: no such setting" fl-select -k 1 --set polcy=oort
	unchanged refuses 64 '"best" is not one of random, oort' fl-select --set policy=best
	unchanged refuses 64 'clip_bound: "2" is not a number from 0 to 1' fl-select --set clip_bound=2
	unchanged refuses 64 "min_samples: 9 is over max_samples" fl-select --set min_samples=9 --set max_samples=3
	unchanged refuses 64 '"oort" is not NAME=VALUE' fl-select --set oort
	unchanged refuses 64 'seed: "-1" is not a whole number' fl-select --set seed=-1
	unchanged refuses 64 "say how many" fl-select --round 1
	unchanged refuses 64 "-k" fl-select -k 0
	unchanged refuses 64 "--round" fl-select -k 1 --round 0
	unchanged refuses 64 "give only one" fl-select -k 1 --all
	unchanged refuses 64 "--overcommit" fl-select -k 1 --overcommit 0.5
	unchanged refuses 64 "no client has the key zone" fl-select -k 1 --where zone=a
}

@test "no id is silently misread between fl-select and the next command" {
	local id
	echo 1 >model.txt
	for id in id size 'a,b' 'a;id' a=b id=x '#7' '# 7' ' x' '[1]'; do
		fl-register --no-sync --input-format ids <<<"$id"
		fl-select --no-sync --all >cohort 2>warning
		if [[ ! -s warning ]]; then
			refuses 65 "standard input:1: " fl-broadcast model.txt --into 'out/{id}' <cohort
			refuses 65 "standard input:1: " fl-register --remove <cohort
		fi
		fl-select --no-sync --all -l | fl-register --no-sync --remove
		same "$(fl-register --count)" 0
	done
	printf '%s\n' id x 'y,z' | fl-register --input-format ids
	run -0 --separate-stderr fl-select --all --where 'id!=y,z'
	same "$output" $'id\nx'
	matches "$stderr" 'fl-select: the id "id" does not read back from a bare list; give -l*'
	same "$(fl-select --all --where 'id!=id' 2>&1)" $'x\ny,z'
}

@test "a failure prints no header, and a recorded round is not explained in silence" {
	clients 3
	refuses 75 "too few clients" fl-select -k 9 --explain --format csv --wait 10ms
	refuses 64 "smaples" fl-register --list --format csv --fields smaples
	fl-select -k 1 --key job
	run -0 --separate-stderr fl-select -k 1 --key job --explain
	matches "$stderr" "fl-select: round 1: already chosen; this is a new draw*"
	fl-feedback --round 2 --close id=1
	same "$(fl-select -k 1 --round 2 2>&1)" "fl-select: round 2: it was closed without a cohort"
}

@test "a key that no client has is refused in --fields and --cover too" {
	clients 3 "zone=a cat=5"
	unchanged refuses 64 "--fields: no client has the key zoen" fl-select -k 1 --fields id,zoen
	unchanged refuses 64 "--cover: no client has the key cta" fl-select --cover cta=1
	same "$(fl-select --cover cat=2 --fields Zone,samples,take_cat)" "zone=a take_cat=2"
}

@test "max_samples=none lifts the bound" {
	clients 1 samples=9
	fl-select --set max_samples=5
	same "$(fl-select --all --set max_samples=none)" 1
}
