# The prelude to the README's commands: a new clone, and a system that forgets what is installed.
[[ -n $FL_ISOLATED ]] || exit
for folder in /usr/local /etc /var/cache; do
	mkdir -p "upper$folder" "work$folder"
	mount -t overlay -o "lowerdir=$folder,upperdir=upper$folder,workdir=work$folder" copy "$folder"
done
sudo() { "$@"; }

git clone --quiet "file://$ROOT" flpipe
cd flpipe || exit
PATH=$("$ROOT/tests/peers/venv" torch)/bin:${PATH//"$FL_BUILD"/\/nonexistent}:/usr/local/bin
unset FL_BUILD PKG_CONFIG_PATH LD_LIBRARY_PATH
# All of the tests have a run of their own.
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS TESTS=tests/examples/digits.bats
