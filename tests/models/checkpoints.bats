#!/usr/bin/env bats
# PyTorch checkpoints as people save them: whole modules, settings, odd keys and tied weights.
load ../common/helpers
load ../common/models

@test "a pickled module is read, and written, as its state_dict" {
	fl-model diff "$FORMS/whole_module.pt" "$FORMS/state_dict.pt"
	refuses 0 'm.pt: a pickled module is saved as its state_dict' fl-model convert "$FORMS/whole_module.pt" m.pt
	fl-model diff m.pt "$FORMS/state_dict.pt"
	unzip -p m.pt archive/data.pkl >pickle
	grep -qF bn.running_var pickle
	run -1 grep -qE 'torch.nn|_modules' pickle
}

# module PARAMETERS BUFFERS MODULES [MORE]: print a module's pickle, with these dicts' items.
module() {
	printf '%s' 'cmy\nNet\n)\x81q\x00}(U\x0b_parameters}(' "$1" 'uU\x08_buffers}(' "$2" \
		'uU\x08_modules}(' "$3" u "${4-}" ub
}

@test "a module's missing bias, unsaved buffer and other attributes are left out" {
	printf %b "$(module "U\\x01w$(tensor 0 1 1)U\\x01bN" "U\\x01k$(tensor 1 1 1)U\\x01c$(tensor 0 2 1)" '' \
		"U\\x1b_non_persistent_buffers_setc__builtin__\\nset\\n]U\\x01ca\\x85RU\\x01x$(tensor 0 2 1)")." | checkpoint
	same "$(fl-model info --fields name m.pt | xargs)" 'name=k name=w'
}

@test "a module that contains itself is read once" {
	printf %b "$(module "U\\x01w$(tensor 0 2 1)" '' 'U\x06parenth\x00')." | checkpoint
	same "$(fl-model info --fields name m.pt)" name=w
}

# PyTorch loads the second file with weights_only=True, and finds the first one's values in it.
@test "namespaces, arrays, paths, bytes and odd keys become plain values, without a warning" {
	same "$(fl-model convert "$FORMS/odd_values.pt" m.pt 2>&1)" ""
	cmp m.pt "$FORMS/odd_values_written.pt"
	same "$(fl-model info --fields name m.pt | xargs)" 'name=keyed.0.5 name=keyed.1,a name=keyed.7'
}

@test "quantised tensors are refused as that, also where no name leads to them" {
	rejects "$FORMS/refuse_quantised.pt" 'w is a quantised tensor, * before it was quantised'
	printf %b "$(module "U\\x01w$(tensor 0 2 1)" '' '' 'U\x01pctorch._utils\n_rebuild_qtensor\n)R')." | checkpoint
	rejects m.pt 'it holds quantised tensors'
}

@test "tied weights stay one storage in a checkpoint, and have every name elsewhere" {
	tied tied.pt 1 2
	fl-model convert --cast BF16 tied.pt half.pt
	same "$(storages half.pt) $(flat half.pt head)" '1 1 2'
	fl-model convert tied.pt flat.npz
	same "$(flat flat.npz emb) $(flat flat.npz head)" '1 2 1 2'
	fl-model convert flat.npz untied.pt
	same "$(storages untied.pt)" 2
}

@test "different views of one storage are not tied" {
	printf %b "}(U\\x01a$(tensor 0 1 1)U\\x01b$(tensor 1 1 1)U\\x01c$(tensor 0 2 0)U\\x01d$(tensor 0 2 1)u." | checkpoint
	fl-model convert m.pt out.pt
	same "$(storages out.pt)" 4
	fl-model diff m.pt out.pt
}
