#!/usr/bin/env bats
# The three ways to install, each built afresh from the last commit and used with its sources gone.
load ../common/helpers

setup_file() {
	export SHARED
	SHARED=$(mktemp -d)
	chmod 755 "$SHARED"
	git clone --quiet "file://$ROOT" "$SHARED/clone"
	git clone --quiet --bare "file://$ROOT" "$SHARED/flpipe.git"
	make --silent -C "$SHARED/clone" -j"$(nproc)" deb dist
	mv "$SHARED"/clone/build/flpipe[-_]* "$SHARED"
	rm -rf "$SHARED/clone"
}

teardown_file() { rm -rf "$SHARED"; }

setup() {
	enter_scratch
	needs_namespaces
	mkdir -m 777 "$SHARED/$BATS_TEST_NUMBER"
	cd "$SHARED/$BATS_TEST_NUMBER" || return
	cp "$ROOT/tests/interop/use-installation" .
}

# without_checkout SCRIPT: with a new user's variables, and an empty folder where the checkout was.
without_checkout() {
	unshare --mount sh -ec "mount -t tmpfs empty '$ROOT'
		exec env -i HOME=\"\$PWD\" PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin \"\$@\"" sh "$@"
}

as_nobody() {
	without_checkout setpriv --reuid nobody --regid nogroup --clear-groups sh -ec "$1"
}

@test "the Debian package is under 1.5 MB, and depends on just the libraries that it loads" {
	package=$(echo "$SHARED"/*.deb)
	echo "# $(stat -c %s "$package") bytes" >&3
	(($(stat -c %s "$package") < 1500000))
	dpkg-deb --extract "$package" root
	readelf --dynamic root/usr/bin/* root/usr/lib/libflpipe.so | sed -n 's/.*NEEDED.*\[\(.*\)]/*\/\1/p' |
		sort -u | xargs dpkg --search | grep ":$(dpkg --print-architecture):" | cut -d : -f 1 |
		sort -u >loaded
	dpkg-deb --field "$package" Depends | tr , '\n' | awk '{ print $1 }' | sort | diff loaded -
	[[ ! -e root/usr/lib/flpipe ]] || matches "$(dpkg-deb --field "$package" Suggests)" "*lib*mpi*"
}

@test "the Debian package installs, works and is purged" {
	# dpkg changes only copies of the system's folders.
	# shellcheck disable=SC2016
	without_checkout sh -ec '
		for folder in /usr /etc /var; do
			mkdir -p upper$folder work$folder
			mount -t overlay -o lowerdir=$folder,upperdir=upper$folder,workdir=work$folder copy $folder
		done
		dpkg --install ../*.deb
		./use-installation /usr
		dpkg --purge flpipe
		! find /usr/bin /usr/lib /usr/include /usr/share -name "*flpipe*" -o -name "fl-*" | grep .'
}

@test "the tarball builds without MPI, installs for a plain user, and works" {
	as_nobody "tar -xf ../*.tar.gz; make -C flpipe-* -j$(nproc) install MPI= PREFIX=~/.local
		rm -rf flpipe-*; ./use-installation ~/.local"
	[[ ! -e .local/lib/flpipe ]]
}

@test "a clone installs for a plain user, works, and uninstalls" {
	cp -r ../flpipe.git .
	chown -R nobody flpipe.git
	as_nobody "git clone file://$PWD/flpipe.git; make -C flpipe -j$(nproc) install PREFIX=~/.local
		rm -rf flpipe; ./use-installation ~/.local
		git clone file://$PWD/flpipe.git; make -C flpipe uninstall PREFIX=~/.local"
	same "$(find .local)" .local
}
