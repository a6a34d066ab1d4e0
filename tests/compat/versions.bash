# Two versions of the commands: "old" is the first release, which `make compat` builds, and "new"
# is this tree's. A command that is given no version is new.
# shellcheck source=../common/helpers.bash
source "${BASH_SOURCE[0]%/*}/../common/helpers.bash"

RELEASE=$FL_BUILD/compat
declare -gA BUILD_OF=([old]=$RELEASE/build [new]=$FL_BUILD)

if [[ ! -e $RELEASE/built ]]; then
	echo "$RELEASE: the first release is not built; run make compat" >&2
	exit 1
fi

# with VERSION COMMAND...: run a program or a function with that version's commands on PATH.
with() {
	local -x PATH=${BUILD_OF[$1]:?}/bin:$PATH
	"${@:2}"
}

# is_version VERSION PID: the process is one of that version's commands.
is_version() {
	local program
	program=$(readlink "/proc/$2/exe")
	[[ ${program%/*} -ef ${BUILD_OF[$1]}/bin ]] || same "$program" "a command in ${BUILD_OF[$1]}/bin"
}
