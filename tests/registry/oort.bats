# Oort where FedScale's crashes, or returns the wrong cohort.
load ../common/helpers
load ../common/selection

setup() {
	enter_scratch
	fl-select --set policy=oort
}

report_all() { seq "$1" | sed "s/.*/id=& $2/" | fl-feedback --round "${3-1}"; }

@test "the cohort is k distinct online clients after the untried run out" {
	clients 25 samples=100
	local round
	for round in {1..12}; do
		if ((round == 6)); then fl-register id=7 online=no; fi
		fl-select -k 10 >"$round"
		same "$(wc -l <"$round") $(sort -u "$round" | wc -l)" "10 10"
		sed 's/.*/id=& loss=1/' "$round" | fl-feedback
	done
	same "$(fl-register --count --where tried=0)" 0
	run ! grep -x 7 {6..12}
}

@test "a cohort of one explores by its share, and exploits otherwise" {
	clients 200 samples=100
	local round
	for round in {1..60}; do
		fl-select -k 1 | tee -a drawn | sed 's/.*/id=& loss=1/' | fl-feedback
	done
	(($(sort -u drawn | wc -l) > 20))
	(($(grep -c '^@=chosen .* pool=exploit' fl.state) > 20))
}

@test "exploiting fills the places that exploring cannot" {
	clients 50
	report_all 50 reward=5
	same "$(fl-select -k 10 | wc -l)" 10
	same "$(figures 2 exploit,explore)" "exploit=10 explore=0"
}

@test "exploring fills the places when few or none have reported" {
	clients 50
	fl-select -k 10
	same "$(fl-select -k 10 | wc -l)" 10
	fl-feedback id=3 reward=1 round=2
	fl-select -k 10 | grep -x 3
	same "$(line fl-status --rounds --fields exploit,explore)" " exploit=0 explore=10 exploit=1 explore=9"
}

@test "without any positive reward the draw is uniform" {
	clients 10
	report_all 10 reward=0
	draw-many 2 2000 >counts
	awk '$2 < 320 || $2 > 480 { exit 1 }' counts
}

@test "a reward of 0 among rewards near 100 scores lowest" {
	clients 10
	seq 10 | sed 's/.*/id=& reward=100.&/; 4s/reward=.*/reward=0/' | fl-feedback --round 1
	fl-select -k 2 --explain | grep -x 'id=4 tried=1 score=0 pool=exploit chosen=no'
}

@test "the draw does not depend on the scale of the weights" {
	local scale
	for scale in 3 40; do
		rm fl.state
		fl-select --set policy=oort --set round_threshold=0
		seq 30 | sed "s/.*/id=& duration=&e$scale samples=100/" | fl-register
		fl-register id=quick duration=1 online=no
		seq 15 | sed 's/.*/id=& reward=&/' | fl-feedback --round 1
		draw-many 10 50 >"$scale"
	done
	cmp 3 40
	same "$(awk '{ sum += $2 } END { print sum }' 40)" 500
}

@test "the blacklist holds the most tried, up to a whole share of the clients" {
	clients 11
	report_all 11 reward=1
	report_all 11 reward=1 2
	fl-feedback id=9 reward=1 round=3
	fl-select --set blacklist_rounds=1
	same "$(fl-select -k 2 --explain | grep blacklist | cut -d' ' -f1 | paste -sd ' ')" "id=1 id=2 id=9"
	unchanged refuses 75 "8 are off the blacklist, 9 needed" fl-select -k 9
	same "$(line fl-select -k 8)" "3 4 5 6 7 8 10 11"
	same "$(figures 4 blacklisted)" blacklisted=3
}

@test "with k or fewer eligible it takes them all, and takes no step" {
	clients 4
	fl-select -k 2
	fl-select -k 2
	same "$(line fl-select -k 9 --min 1)" "1 2 3 4"
	fl-select -k 2
	same "$(line fl-status --rounds --fields step)" " step=1  step=2"
}

@test "a straggler is stamped with the next round" {
	clients 3
	fl-select -k 2
	fl-select -k 2
	printf 'id=%s reward=5 duration=%s\n' 1 1 2 2 | fl-feedback --round 2 --close --fastest 1
	table fl-select -k 2 --explain --fields score --set round_threshold=100 | sed -n 1,2p >got
	awk 'BEGIN { for (stamp = 2; stamp <= 3; stamp++) printf "%.12g\n", 1 + sqrt(0.1 * log(2) / stamp) }' >wanted
	agree got wanted
}

@test "many clients, whose draw takes two threads, give the figures that awk works out" {
	seq 60000 | awk '{ print "id=" $1, "samples=" $1 % 700, "duration=" $1 * 7919 % 60000 + 1 }' | fl-register
	seq 10 10 60000 | sed 's/.*/id=& reward=&/' | fl-feedback --round 1
	fl-select -k 100 --explain | sed -n 's/^id=\([0-9]*\) .* chosen=yes/\1/p' >explained
	for tenths in 4 6 8 9; do # In the columns of one thread, and of the other.
		printf x | dd of=fl.state.idx bs=1 seek=$(($(stat -c %s fl.state.idx) * tenths / 10)) conv=notrunc status=none
		fl-select -k 100 --dry-run | cmp - explained
	done
	fl-select -k 100 | cmp - explained
	clip=$(seq 60000 | awk '{ print $1 % 10 == 0 ? $1 : $1 % 700 < 600 ? $1 % 700 : 600 }' | sort -n | sed -n 54001p)
	same "$(figures 2 preferred_duration,reward_clip,exploit,explore,explore_pool)" \
		"preferred_duration=18001 reward_clip=$clip exploit=12 explore=88 explore_pool=440"
}

@test "ids need not be numbers" {
	printf '%s\n' 'St. Mary' é 007 7 | fl-register
	fl-feedback 'id=St. Mary' reward=9 round=1
	fl-select -k 3 | grep -x 'St. Mary'
}

@test "a new round_threshold restarts the pacer there" {
	clients 9
	fl-select -k 2 --set pacer_step=1
	for _ in 1 2 3; do fl-select -k 2; done
	fl-select -k 2 --set round_threshold=70
	same "$(line table fl-status --rounds --fields threshold | tr -d '"')" " 30 35 40 75"
}
