#!/usr/bin/env bats
# fl-trainer(7): a report gives the right weight, or a warning that names the line.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/runs

# reports SCRIPT OPTION...: a new run, in which the script ends the trainer. $n is 300 for the client
# a, whose model is 8, and 100 for b, whose model is 0. So the right mean is 6, and the plain one 4.
reports() {
	rm -rf fl.state* out
	trainer <<-END
		if [ \$FL_ID = a ]; then n=300; echo 8; else n=100; echo 0; fi >"\$FL_OUTPUT"
		$1
		exit
	END
	run train --sites a,b "${@:2}"
}

is_right() {
	reports "$1"
	same "$status $(<out/last.txt) ($output)" "0 6 ()"
}

# is_named SCRIPT GLOB
is_named() {
	reports "$1"
	matches "$status ${#lines[@]} $output" "0 1 fl-run: round 1: a: *$2*"
}

# fails SCRIPT GLOB
fails() {
	reports "$1"
	matches "$status $(outcome 1 a)" "75 failed: $2"
}

@test "the surest name for the count of samples is the weight, wherever it stands" {
	is_right 'echo samples=$n loss=0.25 size=4096'
	is_right 'echo size=4096 samples=$n'
	is_right 'echo num_samples=$n loss=0.25'
	is_right 'echo n_samples=$n size=4096'
	is_right 'echo num_examples=$n num_samples=5'
	is_right 'echo size=$n'
}

@test "logs that agree with the report, or count up to it, get no warning" {
	is_right 'echo epoch=1 samples=7; echo epoch=2 samples=$n'
	is_right 'echo "Loading samples: 5000"; echo samples=$n; echo "done with samples: $n"'
	is_right 'echo samples=$n; echo "saved fc.weight: 10 by 64, class_weight=2"'
	is_right 'printf "50%%\r"; echo samples=$n'
}

@test "a line that displaces the report is named, once a run" {
	is_named 'echo samples=$n loss=0.25; echo rss_mb=812 threads=4' '"rss_mb=812 threads=4"*"samples=300 loss=0.25"'
	is_named 'echo samples=$n loss=0.25; echo val=yes samples=5' '"val=yes samples=5"*"samples=300 loss=0.25"'
}

@test "a malformed report that yields to an earlier line is named" {
	is_named 'echo epoch=1; echo "samples=$n loss=0.3 (mean)"' '"samples=300 loss=0.3 (mean)"'
	is_named 'echo epoch=1; echo "samples=$n note=\"open"' '"samples=300 note="open"'
	is_named 'echo epoch=1; echo "{\"samples\": $n}"' '{"samples": 300}'
	is_named 'echo epoch=1; printf "samples=$n note=\377\n"' 'samples=300 note='
}

@test "a report behind a progress bar without a newline is named" {
	is_named 'echo epoch=1; printf "50%% |## |"; echo samples=$n' '50% |## |samples=300'
	is_named 'printf "50%%"; echo samples=$n loss=1' '50%samples=300 loss=1'
}

@test "an oversize report never yields to an earlier line" {
	fails 'echo samples=1; printf "samples=$n x=%020000d\n" 0' "the report is over 16384 bytes long"
	fails 'echo samples=1; printf "x=%0300000d samples=$n\n" 0' "the report is over 16384 bytes long"
	fails 'echo samples=1; echo samples=$n $(seq -f k%g=1 220)' "the report: *200*"
	is_named 'echo samples=1; echo samples=$n $(seq -f k%g=1 600)' 'samples=300 k1=1'
}

@test "a count under a name that is not the weight is named" {
	is_named 'echo train_samples=$n loss=1' '"train_samples=300 loss=1" has no samples='
	is_named 'echo train_samples=$n size=9' '"train_samples=300 size=9" has no samples=, so its weight is 9'
}

@test "FL_REPORT_FILE holds a record or JSON, and makes stdout only a log" {
	is_right 'echo samples=$n >"$FL_REPORT_FILE"; echo samples=1 status=failed'
	is_right 'printf "\357\273\277loss=1\r\nsamples=$n\r\n" >"$FL_REPORT_FILE"'
	cat >json <<-'END'
		{
		  "samples": COUNT, "metric": NaN, "none": null, "early stop": true,
		  "val": {"auc": 1e-3, "f1": [0.5, 0.25], "by": "a \"b\""}
		}
	END
	is_right 'sed s/COUNT/$n/ json >"$FL_REPORT_FILE"'
	matches "$(grep '^@=report round=1 id=a' fl.state)" \
		'* status=ok samples=300 early_stop=true val_auc=1e-3 val_f1_0=0.5 val_f1_1=0.25 val_by="a \\"b\\"" duration=*'
}

@test "a bad FL_REPORT_FILE fails the task, whatever stdout says" {
	fails 'echo samples=1; : >"$FL_REPORT_FILE"' "*FL_REPORT_FILE is empty*"
	fails 'echo samples=1; echo >"$FL_REPORT_FILE"' "*FL_REPORT_FILE is empty*"
	fails 'echo samples=1; mkfifo "$FL_REPORT_FILE"' "*FL_REPORT_FILE*not a file"
	fails 'echo samples=1; echo "{\"samples\": 3" >"$FL_REPORT_FILE"' "the report is not JSON: *"
	fails 'echo samples=1; echo all is well >"$FL_REPORT_FILE"' "the report: *"
	fails 'echo samples=1; printf "s\0a\0" >"$FL_REPORT_FILE"' "*FL_REPORT_FILE is not UTF-8 text"
}

@test "a metric that is NaN does not count, and its model does" {
	is_right 'if [ $n = 300 ]; then m=0.75; else m=nan; fi; echo samples=$n metric=$m'
	same "$(fl-status --rounds --fields metric)" metric=0.75
}

@test "a metric of 0 samples cannot choose the best model" {
	trainer <<-'END'
		report="samples=10 metric=$((2 + (value - 1) * (value - 1)))"
		[ "$FL_TASK" = train ] || report="samples=0 metric=0"
	END
	train --sites a --rounds 3 --best min
	same "$(<out/best.txt) $(<out/last.txt)" "1 3"
}

@test "a trainer's own reason reaches the state" {
	fails 'echo "status=failed reason=\"no labels\""' "the report says status=failed: no labels"
	fails 'echo "reason=\"out of memory\""; exit 3' "the trainer exited with status 3: out of memory"
	fails 'echo "{\"reason\": \"no GPU\"}" >"$FL_REPORT_FILE"; exit 1' "*status 1: no GPU"
	is_right 'echo samples=$n reason=converged'
	matches "$(grep '^@=report round=1 id=a' fl.state)" "* reason=converged *"
}

# table HEADER ROW ROW: the mean that the pipeline makes of a's 8 and b's 0.
table() {
	rm -f fl.state*
	echo 8 >a.txt
	printf 'a\nb\n' | fl-register
	printf 'id,model,%s\na,a.txt,%s\nb,zero.txt,%s\n' "$@" >reports.csv
	fl-feedback --round 1 --close reports.csv | fl-allreduce --from - -o mean.txt
	cat mean.txt
}

@test "a table's num_samples is the weight too, and a column that only looks like it is named" {
	run -0 table num_samples 300 100
	same "$output" 6
	run -0 table "Num Samples,metric" 300,NaN 100,0.5
	same "$output $(fl-status --rounds --fields metric)" "6 metric=0.5"
	fl-allreduce --from reports.csv -o direct.txt
	same "$(<direct.txt)" 6
	run -0 table train_samples 300 100
	matches "$output" "fl-feedback: reports.csv:2: train_samples looks like a count*4"
	run -0 table samples,num_samples 300,1 100,1
	matches "$output" "fl-feedback: reports.csv:2: num_samples looks like a count*6"
}
