#compdef @COMMANDS@
# zsh completion for flpipe's commands. It asks the command itself, so it cannot go stale:
# options and verbs come from --help, and choices from the refusal of a value that is none.

# The value of the option $1, which for --set follows a setting's name.
_flpipe_value() {
	local refusal setting=${(M)PREFIX##*=}

	refusal=$(${~tool} "$1=$setting?" --help 2>&1 >/dev/null)
	compset -P '*='
	if [[ $refusal == *' is not one of '* ]]; then
		compadd -- ${(s:, :)${refusal##* is not one of }}
	else
		_files
	fi
}

# _flpipe_describe SHORT LONG VALUE TEXT: add a line of --help to `specs`.
_flpipe_describe() {
	local text=${4//\]/\\]} value=${3#=} action="{_flpipe_value ${2:---help}}"

	[[ -z $value ]] || value=:${value//:/\\:}:$action
	[[ $1 != -[a-zA-Z] ]] || specs+=("*$1${value:++}[$text]$value")
	[[ -z $2 ]] || specs+=("*$2${value:+=}[$text]$value")
}

_flpipe() {
	local tool=$words[1] dashes=$words[(i)--] line
	local -a specs verbs match mbegin mend

	if ((dashes < CURRENT)); then
		shift $dashes words
		((CURRENT -= dashes))
		_normal
		return
	fi
	for line in ${(f)"$(ARGP_HELP_FMT=rmargin=999 ${~tool} --help 2>/dev/null)"}; do
		if [[ $line =~ '^(Usage|  or): .*\[OPTION\.\.\.\] ([a-z]+)( |$)' ]]; then
			verbs+=($match[2])
		elif [[ $line =~ '^  (-.|  ),? +(--[a-z0-9-]+)?([=A-Z][^ ]*)? +(.*)' ]]; then
			_flpipe_describe "${match[@]}"
		fi
	done
	(($#verbs == 0)) || specs+=("1:verb:($verbs)")
	_arguments -s $specs '*:file:_files'
}

_flpipe "$@"
