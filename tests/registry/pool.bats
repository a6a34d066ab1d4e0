# The registry as a pool of workers.
load ../common/helpers
load ../common/selection

take() { fl-select -k 1 --where role=collector --lease 100 --key "$1" --time "$2" "${@:3}"; }
assigned() { fl-register --list --where 'lease>0' --fields id,lease,lease_key --time "$1"; }

setup() {
	enter_scratch
	printf '%s\n' 'id=c role=collector gpus=2' 'id=l role=learner' | fl-register
}

@test "a lease hands out an idle worker with its data, and --list says who has it" {
	same "$(assigned 0)" ""
	same "$(take first 0 --fields id,role,gpus)" "id=c role=collector gpus=2"
	same "$(assigned 50)" "id=c lease=100 lease_key=first"
	unchanged refuses 75 "0 eligible, 1 needed" take second 50
	same "$(fl-select --all --time 50)" l
}

@test "feedback, --release or the lease's end returns the worker" {
	take first 0
	fl-feedback id=c
	same "$(take second 1)" c
	fl-register --release c nobody
	unchanged fl-register --release c
	same "$(take third 2)" c
	same "$(assigned 102)$(take fourth 102)" c
}

@test "feedback on an older round does not end a newer lease" {
	take first 0
	take second 100
	fl-feedback id=c round=1
	same "$(assigned 150)" "id=c lease=200 lease_key=second"
}

@test "repeating a key renews its lease, until its worker has reported" {
	take first 0
	same "$(take first 90) $(assigned 150)" "c id=c lease=190 lease_key=first"
	fl-feedback id=c
	same "$(unchanged take first 160) $(assigned 160)" "c "
}

@test "a key whose worker has gone to another is told so" {
	take first 0
	take second 100
	unchanged refuses 75 "round 1: lease lost: c is leased to round 2" take first 150
	fl-register --remove c
	unchanged refuses 75 "c was removed" take second 150
}

@test "50 processes at once lose no record, and no worker is leased twice" {
	clients 8 role=worker
	cat >dispatcher <<-'END'
		set -e
		fl-register "id=guest$1"
		worker=$(fl-select -k 1 --where role=worker --lease 1h --key "task$1" --wait 100)
		mkdir "busy.$worker"
		fl-register "id=guest$1" "worker=$worker"
		rmdir "busy.$worker"
		fl-feedback "id=$worker" "reward=$1"
	END
	seq 50 | xargs -P 50 -n 1 sh dispatcher
	fl-status --check
	same "$(fl-register --count --where 'worker>0')" 50
	same "$(fl-status --rounds --fields cohort,ok | uniq -c)" "     50 cohort=1 ok=1"
	same "$(table fl-status --rounds --fields reward | sort -n)" "$(seq 50)"
	# In the log, each worker's lines go by turns: chosen, then its report.
	awk '$1 == "@=chosen" && busy[$3]++ || $1 == "@=report" && !busy[$3]-- { exit 1 }' fl.state
}

@test "the example's dispatchers get every task done once" {
	rm fl.state
	run "$ROOT/examples/pool/run"
	same "$status $(grep -c ' ran on ' <<<"$output")" "0 12"
	same "$(grep -c 'learn-[0-9]* ran on learner' <<<"$output")" 4
	same "$(fl-register --count --eligible)" 5
	same "$(unchanged "$ROOT/examples/pool/run" | exits 1 grep -c ' ran on ')" 0
}
