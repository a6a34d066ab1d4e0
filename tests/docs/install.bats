#!/usr/bin/env bats
# make install, uninstall and dist, from what is built. tests/interop/packages.bats goes further.
load ../common/helpers

@test "an installation works by itself, and uninstall leaves nothing of it" {
	mkdir -p "my prefix/bin"
	touch "my prefix/bin/other"
	(umask 077 && make_built install PREFIX="$PWD/my prefix")
	cd "my prefix"
	same "$(find . -mindepth 1 ! -type l ! -perm -o=r)" ""
	same "$(cd bin && echo fl-*)" "$(cd "$FL_BUILD/bin" && echo *)"
	same "$(find share/man -type f -printf '%f\n' | sort)" "$(find "$ROOT/man" -type f -printf '%f\n' | sort)"
	[[ -e include/flpipe.h && -e lib/libflpipe.so && -e lib/bats/flpipe/load.bash ]]
	PKG_CONFIG_PATH=lib/pkgconfig pkg-config --exists flpipe

	mkdir ../demo
	cp "$FL_BUILD/examples/digits/train" ../demo
	run -0 env -C ../demo PATH="$PWD/bin:/usr/bin:/bin" "$PWD/share/flpipe/examples/digits/run" 2
	matches "${lines[2]}" "final accuracy on held-out digits: [5-9]*"

	make_built uninstall PREFIX="$PWD"
	same "$(find . | sort | xargs)" ". ./bin ./bin/other"
}

@test "DESTDIR stages an installation, and a tilde in PREFIX is the home" {
	# shellcheck disable=SC2088 # As dash and zsh hand it over.
	where=(DESTDIR="$PWD" HOME=/home/me 'PREFIX=~/.local')
	make_built install "${where[@]}"
	home/me/.local/bin/fl-select --version
	make_built uninstall "${where[@]}"
	same "$(find home)" $'home\nhome/me\nhome/me/.local'
}

@test "the tarball holds the sources in one folder, and packs itself again" {
	tarball=$(make_built dist BUILD="$PWD")
	tar -xf "$tarball"
	cd flpipe-*/
	[[ -x tests/common/run && -x .ci/setup && -e Makefile && ! -e build ]]
	diff <(tar -tf "$tarball") <(tar -tf "$(make --silent dist)")
}

@test "reading the Makefile asks the compiler nothing, since setup may have yet to install it" {
	make_built help CC="touch $PWD/asked; cc"
	[[ ! -e asked ]]
}
