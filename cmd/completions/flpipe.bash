# bash completion for flpipe's commands. It asks the command itself, so it cannot go stale:
# options and verbs come from --help, and choices from the refusal of a value that is none.

# _flpipe_choices COMMAND OPTION [SETTING=]
_flpipe_choices() {
	"$1" "$2=$3?" --help 2>&1 >/dev/null | sed -n 's/.* is not one of //p' | tr -d ,
}

_flpipe_options() {
	"$1" --help | sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p; s/^  (-[a-z]) .*/\1/p'
}

_flpipe_verbs() {
	"$1" --help | sed -nE 's/^(Usage|  or): .*\[OPTION\.\.\.\] ([a-z]+)( .*)?$/\2/p'
}

# _flpipe_candidates COMMAND WORD...: the last word is the one being typed.
_flpipe_candidates() {
	local command=$1 word=${*: -1} option=${*: -2:1}

	if [[ $word == --*=* ]]; then
		option=${word%%=*} word=${word#*=}
	elif [[ $word == -* ]]; then
		_flpipe_options "$command"
		return
	fi
	if [[ $option == --* ]]; then
		_flpipe_choices "$command" "$option" "${word%"${word##*=}"}"
	elif (($# == 2)); then
		_flpipe_verbs "$command"
	fi
}

_flpipe() {
	local line=${COMP_LINE:0:COMP_POINT} words

	# What follows "--" is somebody else's command. With no reply, bash offers files.
	[[ $line != *' -- '* ]] || return 0
	read -ra words <<<"$line"
	[[ $line != *' ' ]] || words+=('')
	mapfile -t COMPREPLY < <(compgen -W "$(_flpipe_candidates "${1/#\~/$HOME}" "${words[@]:1}" \
		2>/dev/null)" -- "${words[-1]##*=}")
}

# Each command's completion is a copy of this file under its name.
complete -o default -F _flpipe "${BASH_SOURCE[0]##*/}"
