# Selection against FedScale's own answers.
load ../common/helpers
load ../common/selection

TABLES=$DATA/selection

# Replay the script up to round 61's draw, explaining the rounds that scores.tsv has.
setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	fl-register "$TABLES/clients.tsv"
	awk 'NR > 2 { print "--set=" $1 "=" $2 }' "$TABLES/params.tsv" | xargs fl-select --set policy=oort
	awk 'NR > 1 { print "id=" $2, "reward=" $3, "duration=" $4 >($1 ".reports") }' "$TABLES/feedback.tsv"
	touch {1..61}.reports
	local explained round
	explained=" $(cut -f1 "$TABLES/scores.tsv" | uniq | paste -sd ' ') "
	for round in {1..61}; do
		if [[ $explained == *" $round "* ]]; then
			table fl-select -k 20 --explain | sed "s/^/$round\t/" >>explained
		fi
		if ((round == 61)); then cp fl.state before-61; fi
		fl-select --no-sync -k 20 >/dev/null
		fl-feedback --no-sync --round "$round" "$round.reports"
	done
}

@test "Oort's figures are FedScale's in each of 60 rounds" {
	table fl-status -s "$BATS_FILE_TMPDIR/fl.state" --rounds --fields \
		round,step,exploration,preferred_duration,reward_floor,reward_range,reward_clip,scored,exploit,explore,cutoff,exploit_pool,explore_pool |
		tail -n +2 >got
	tail -n +2 "$TABLES/rounds.tsv" | cut -f1-13 >wanted
	agree got wanted
}

@test "every client's score and pool are FedScale's" {
	awk -v OFS='\t' '{ print $1, $2, $3 ? "tried" : "untried", $4, $5 != "none" }' \
		"$BATS_FILE_TMPDIR/explained" >got
	tail -n +2 "$TABLES/scores.tsv" >wanted
	agree got wanted
}

@test "clients are included as often as in FedScale, and never from outside the pools" {
	cp "$BATS_FILE_TMPDIR/before-61" fl.state
	draw-many 20 4000 >counts
	awk 'FILENAME == "counts" { got[$1] = $2 / 4000; next }
		FILENAME ~ /scores/ { if ($1 == 61) pooled[$2] = $5; next }
		FNR > 1 {
			variance = $5 * (1 - $5) > 1 / 40000 ? $5 * (1 - $5) : 1 / 40000
			if ((got[$2] - $5) ^ 2 > 25 * variance * (1 / 40000 + 1 / 4000) || got[$2] && !pooled[$2]) {
				print $2 ": got " got[$2] ", wanted " $5
				bad = 1
			}
			rows++
		}
		END { exit bad || rows != 200 }' counts "$TABLES/scores.tsv" "$TABLES/inclusion.tsv"
}

@test "the pacer moves the threshold as FedScale's does" {
	local name step delta threshold t reward
	while read -r name step delta threshold t reward _; do
		export FL_STATE=$name.state
		if ((t == 1)); then
			seq 20 | sed 's/.*/id=& samples=100 duration=&/' | fl-register
			fl-select -k 4 --set policy=oort --set exploration_factor=0 --set exploration_min=0 \
				--set "pacer_step=$step" --set "pacer_delta=$delta" \
				--set "round_threshold=$threshold" >/dev/null
			echo "$FL_STATE" >>states
		fi
		printf "id=%s reward=$reward\n" {1..20} | fl-feedback --no-sync --round "$t"
		fl-select --no-sync -k 4 >/dev/null
	done < <(tail -n +2 "$TABLES/pacer.tsv")
	while read -r FL_STATE; do
		table fl-status --rounds --fields step,utility,threshold,preferred_duration | tail -n +2
	done <states >got
	tail -n +2 "$TABLES/pacer.tsv" | cut -f5,7-9 | sed 's/\tinf$/\t/' >wanted
	agree got wanted
}

@test "the timing model is FedScale's" {
	local compute bandwidth batch steps up down
	while read -r compute bandwidth batch steps up down _; do
		fl-register --no-sync id=a "computation=$compute" "communication=$bandwidth"
		table fl-select --dry-run -k 1 --fields duration --set "batch_size=$batch" \
			--set "local_steps=$steps" --set "model_size=$(((up + down) * 64))"
	done < <(tail -n +2 "$TABLES/completion.tsv") >got
	tail -n +2 "$TABLES/completion.tsv" | cut -f9 >wanted
	agree got wanted
}

@test "availability is a pure function of the time, in whatever order it is asked" {
	awk 'NR > 1 { spans[$1] = spans[$1] "," $3 "-" $4; period[$1] = $2 }
		END { for (id in spans) print "id=" id, "period=" period[id], "available=" substr(spans[id], 2) }' \
		"$TABLES/traces.tsv" | fl-register
	local trace time
	tail -n +2 "$TABLES/availability.tsv" | tac >questions
	while read -r trace time _; do
		fl-register --count --eligible --where "id=$trace" --time "$time"
	done <questions >got
	cut -f3 questions >wanted
	agree got wanted
}

@test "--deviation chooses Hoeffding's number, rounded up and capped at everyone" {
	local tolerance range count confidence size
	while read -r tolerance range count confidence size; do
		export FL_STATE=$count.state
		[[ -e $FL_STATE ]] || seq "$count" | fl-register --no-sync
		fl-register --no-sync id=1 "samples=$range"
		same "$(fl-select --dry-run --deviation "$tolerance" --confidence "$confidence" | wc -l)" \
			"$((${size%.*} < count ? ${size%.*} + 1 : count))"
	done < <(tail -n +2 "$TABLES/hoeffding.tsv")
	same "$(fl-select -s 10000.state --deviation 50 | wc -l)" 13
	same "$(fl-select -s 10000.state --deviation 50 --overcommit 1.1 | wc -l)" 15
}
