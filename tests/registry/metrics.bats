# What fl-status makes of the keys that clients report: records, plots and dashboards' files.
load ../common/helpers

setup() {
	enter_scratch
	fl-register <<<$'a\nb\nc'
	fl-select --all --time 0 >/dev/null
	fl-feedback --close --quorum 2 --time 9 >/dev/null <<-END
		id=a samples=10 loss=1 f1=0.5 errors=4 seed=7 duration=2 note=x param_lr=1 state=3 xxh3=0000000000000001
		id=b samples=30 loss=2 f1=0.75 errors=2 seed=7 duration=6 note=5 global_x=2 report_seed=3 model=12
		id=c status=failed f1=100 errors=100
	END
}

# next_round NUMBER FIELD...: a reports these, and the round closes.
next_round() { fl-feedback --close --time "${1}0" id=a "round=$1" "${@:2}" >/dev/null; }

@test "each number of the ok reports is averaged by samples, after the round's own keys" {
	same "$(fl-status --rounds | sed 's/.* duration=6 //')" "clock=6 policy=random seed=233 eligible=3 \
f1=0.6875 errors=2.5 report_seed=7 report_param_lr=1 report_state=3 note=5 report_global_x=2 report_report_seed=3"
	same "$(fl-status --rounds --fields report_duration,f1,seed)" "report_duration=5 f1=0.6875 seed=233"
}

@test "--sum adds up a key, by the name that was reported or the one that is shown" {
	same "$(fl-status --rounds --sum errors,loss --sum seed --fields loss,errors,f1,report_seed)" \
		"loss=3 errors=6 f1=0.6875 report_seed=14"
	matches "$(fl-status --rounds --sum report_seed,duration)" "* duration=6 * report_seed=14 report_duration=8 *"
	refuses 64 '--sum: no round has a value for "erors"' fl-status --rounds --sum erors
}

@test "compact keeps the means and the sums, and says that the reports are gone" {
	next_round 2 f1=1 errors=1
	next_round 3 f1=1 errors=1
	next_round 4 other=1
	both() { fl-status --rounds && fl-status --rounds --sum errors,loss,duration; }
	both >before
	fl-state compact --keep-rounds 0
	both | cmp - before
	same "$(fl-status --reports 2>&1)" "fl-status: fl.state: compacting dropped the reports of 4 of the 4 rounds"
}

@test "an erased client is in no mean, and its keys are gone" {
	fl-state erase b >/dev/null
	fl-state compact --keep-rounds 0
	same "$(fl-status --rounds --sum errors --fields f1,errors)" "f1=0.5 errors=4"
	run -1 grep -a global_x fl.state fl.state.idx
}

@test "--reports prints each report as it came" {
	fl-select --all >/dev/null
	same "$(fl-status --reports --fields state,round,id,status,f1,seed,report_state fl.state)" \
		"state=fl.state round=1 id=a status=ok f1=0.5 seed=7 report_state=3
state=fl.state round=1 id=b status=ok f1=0.75 seed=7
state=fl.state round=1 id=c status=failed f1=100"
	refuses 64 '--fields: "f2" is not one of *f1' fl-status --reports --fields f2
}

@test "--plot draws the keys of --fields, and a key stays text" {
	next_round 2 '<b>=1' errors=8
	fl-status --plot run.svg --fields 'errors,<b>' --sum errors
	same "$(sed -n 's/.*bold.>\(.*\)<.*/\1/p' run.svg | xargs)" "fl.state errors &#60;b&#62;"
	grep -q "points='92.5,190.0 277.5,0.0 '" run.svg
	grep -q '>6</text>' run.svg
	refuses 64 '--fields: no round has a value for "f2"' fl-status --plot new.svg --fields f2
	[[ ! -e new.svg ]]
}

@test "--seeds joins the states whose paths differ only in their last number" {
	mkdir lr1 lr2
	tee lr1/{9,10,11}.state lr2/{9,10}.state <fl.state >/dev/null
	fl-status --plot sweep.svg --seeds --fields f1 lr*/*.state
	same "$(grep -o 'lr[^<]*' sweep.svg)" $'lr1/* (3)\nlr2/* (2)'
	same "$(grep -c '<polyline' sweep.svg) $(grep -c '<polygon' sweep.svg)" "4 4"
}

@test "prometheus gets the latest closed round, and paths and keys stay inside their labels" {
	next_round 2 'a\}=0.5'
	fl-select --all >/dev/null
	mv fl.state $'"\n\xff'
	fl-status --format prometheus --fields 'a\},ok' $'"\n\xff'{,} >gauges
	same "$(grep '^flpipe_round' gauges)" 'flpipe_rounds{state="\"??"} 3
flpipe_rounds_open{state="\"??"} 1
flpipe_round{state="\"??"} 2
flpipe_round_closed_timestamp_seconds{state="\"??"} 20
flpipe_round_value{state="\"??",key="ok"} 1
flpipe_round_value{state="\"??",key="a\\}"} 0.5'
}

@test "a repeat of --tensorboard appends what is new, mends a torn file, and replaces a wrong one" {
	local file=events.out.tfevents.flpipe.0000000001
	fl-status --tensorboard board
	ln board/$file open
	next_round 2 f1=1
	fl-status --tensorboard fresh
	for cut in 0 0 5; do
		truncate -s -$cut board/$file
		fl-status --tensorboard board
		cmp open fresh/$file
	done
	refuses 64 '"f2"' fl-status --tensorboard board --fields f2
	fl-status --tensorboard board --fields f1
	same "$(find board -type f -size +0)" "board/${file%1}2"
	run -1 grep -a errors board/*
}

@test "--tensorboard gives each operand a folder inside its own" {
	mkdir below
	cd below
	fl-status --tensorboard board ../fl.state
	same "$(ls board)" "%2E.%2Ffl.state"
}

@test "options that do not go together are refused" {
	refuses 64 "give only one" fl-status --rounds --format prometheus
	refuses 64 "--follow goes with" fl-status --follow --runs
	refuses 64 "a table needs --fields" fl-status --follow --format csv
	refuses 64 "--sum goes with" fl-status --reports --sum f1
	refuses 64 "--seeds goes with --plot" fl-status --rounds --seeds
	refuses 64 "--format goes with" fl-status --tensorboard board --format csv
	refuses 64 "--fields needs records" fl-status --fields f1
	refuses 64 "cannot go with a state" fl-status --server ./fl.sock --follow
	refuses 66 "absent: no such state" fl-status --follow absent
}

@test "--follow prints each round once it has closed, through a compaction, until a signal" {
	spawn fl-status --follow --fields round,f1 --format csv >rounds
	local pid=$!
	fl-feedback id=a round=2 f1=0
	next_round 3 f1=3
	eventually grep -q 3,3 rounds
	next_round 2 f1=2
	fl-state compact --keep-rounds 0
	next_round 4 f1=4
	kill $pid
	wait $pid
	same "$(xargs <rounds)" "round,f1 1,0.6875 3,3 2,2 4,4"
}

@test "--follow ends when its reader has gone" {
	same "$(fl-status --follow --fields round | sed q)" round=1
}

@test "--follow keeps the event file as a fresh one would be, whatever happens to the rounds" {
	is_current() { fl-status --tensorboard fresh && [[ $(cat board/events* | cksum) == $(cat fresh/events* | cksum) ]]; }
	fl-status --tensorboard board
	spawn fl-status --follow --tensorboard board
	fl-feedback id=a round=2 f1=0
	for change in "next_round 3 f1=3" "next_round 4 f1=4" "next_round 2 f1=2" "fl-state erase b"; do
		$change >/dev/null
		eventually is_current
	done
}
