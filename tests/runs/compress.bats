#!/usr/bin/env bats
# fl-run --compress, on one machine and at sites.
# shellcheck disable=SC2016 # The trainers expand their own variables.
load ../common/helpers
load ../common/sites
load ../common/secure

# Make first.npz, of 80 kB, and have ./add add a small change of the site's own to it.
use_tensors() {
	local id
	make-model first.npz w:F32:20000 n:I64:1=0
	for id in a b c; do
		make-model --seed "$((16#$id))" noise.npz w:F32:20000 n:I64:1=0
		fl-allreduce --no-sync --deltas --optimizer avgm --rate 1e-4 --base <(make-model - w:F32:20000=0 n:I64:1=0) noise.npz -o "$id.npz"
		echo 'fl-allreduce --no-sync --deltas --base "$FL_MODEL" "$FL_ID.npz" -o "$FL_OUTPUT"; echo samples=1; exit' >"$id.hook"
	done
}

FIRST=first.npz
PLAN=(--sites "a,b" --rounds 3)

# here NAME OPTION... and there NAME OPTION...: a run into the folder NAME, locally or at the sites.
here() { fl-run --no-sync --model $FIRST "${PLAN[@]}" -s "$1.state" --out "$@" -- ./add 0; }
there() { train "${PLAN[@]}" -s "$1.state" --run "$1" --out "$@"; }

# moved RUN EVENT SITE: print the sizes of the models that the site stored or fetched, in kB.
moved() {
	grep " event=transfer run=$1 site=$3 direction=$2 model=" serve.log |
		awk -F ' bytes=' '{ print int($2 / 1000) }' | xargs
}

@test "lossless gives a plain run's bytes, and 2 bits a local run's, with less traffic" {
	use_tensors
	serve
	sites a b
	here plain
	there exact --compress lossless
	cmp {plain,exact}/last.npz
	matches "$(moved exact fetched a) / $(moved exact stored a)" "80 [1-4]? [1-4]? [1-4]? / [1-4]? [1-4]? [1-4]?"
	here local --compress 2
	there rough --compress 2
	cmp {local,rough}/last.npz
	matches "$(moved rough fetched a) / $(moved rough stored a)" "80 [1-4]? [1-4]? [1-4]? / 5 5 5"
	exits 1 cmp -s {plain,rough}/last.npz
	fl-model diff --tolerance 3e-4 {plain,rough}/last.npz
	same "$(cat ./?.err)" ""
}

@test "in private, packs are sealed, and an audit recomputes the rounds from them" {
	use_tensors
	issue a b
	serve
	sites a b
	here local --compress 4
	there sealed --compress 4 --private --sign --keep-updates
	cmp {local,sealed}/last.npz
	matches "$(moved sealed fetched a) / $(moved sealed stored a)" "8? [1-4]? [1-4]? [1-4]? / 1? 1? 1?"
	matches "$(fl-audit -s sealed.state --ca ca/ca.pem --recompute --out sealed --dir a.site)" \
		"*Recomputed   3 of 3 rounds*3 updates counted, and 0 did not"
}

@test "a site that has lost its models gets the next one whole" {
	use_tensors
	here local --compress 2
	serve
	site b
	once a
	start_training "${PLAN[@]}" --run r --compress 2
	tick a
	eventually has_orders a
	rm -r a.site/.fl-site/models
	site a
	ends_with 0 "$RUN_PID"
	cmp {local,out}/last.npz
	matches "$(moved r fetched a)" "80 80 [1-4]? [1-4]?"
}

@test "a coordinator that is killed at every step ends with the same bytes" {
	traced -qq -o /dev/null true || skip "needs ptrace"
	use_tensors
	here local --compress 1 --rounds 2
	serve
	sites a b
	run_command "${PLAN[@]}" --model $FIRST --out out --compress 1 --rounds 2
	kill_later_each_time "${RUN[@]}"
	cmp {local,out}/last.npz
}

@test "fedbuff takes packs against older models, --only takes packs too, and a hook gets them unpacked" {
	use_tensors
	for name in plain rough; do printf 'id=a duration=2\nid=b duration=5\n' | fl-register -s $name.state; done
	here plain --workflow fedbuff --simulate --buffer 1
	here rough --workflow fedbuff --simulate --buffer 1 --compress 4
	fl-model diff --tolerance 1e-4 {plain,rough}/last.npz
	here own --compress 2 --plain n --reduce 'fl-allreduce --from - -o "$FL_OUTPUT"' --rounds 1
	here usual --compress 2 --only w --rounds 1
	fl_assert_models {own,usual}/last.npz 1e-6
	same "$(find own -name '*.pack*')" ""
	serve
	sites a b
	there live --workflow fedbuff --buffer 1 --rounds 5 --compress lossless
	matches "$(moved live stored a) $(moved live stored b)" "*[1-4]? [1-4]?*"
	same "$(cat ./?.err)" ""
}

@test "a site quantises its update only after it has added its own noise" {
	use_tensors
	serve
	site a --clip 1 --noise 1 --epsilon 100 --delta 1e-5 --ledger a.ledger
	train --run rough --out rough --sites a --rounds 1 --compress 4
	same "$(moved rough stored a)" 10
	near "$(fl-model cat rough/last.npz w | deviation)" "sqrt(4 / 3)" 0.05
}

@test "what cannot take packs is refused before anyone trains" {
	use_tensors
	refuses 64 "--compress*cyclic" here out --compress 2 --workflow cyclic
	refuses 64 "--op lora does not go with --compress 2" here out --compress 2 --op lora
	refuses 64 "--compress*3" here out --compress 3
	issue a b
	serve
	refuses 64 "--compress*--secure" there out --compress 2 --secure
	[[ ! -e a.calls ]]
	here out --compress 2 --rounds 1
	refuses 65 "began with the rule*compress=2" here out --compress 4
}
