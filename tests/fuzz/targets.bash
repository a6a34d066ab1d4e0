# The fuzz targets, and the inputs that each starts from. Paths start at the top of the source tree.
# shellcheck disable=SC2034,SC2016 # Those who load this read TARGETS, and backticks are data.
TARGETS=(records where state index safetensors npy text zip legacy pickle shards wire grpc kit
	keys folder flow ledger boxes secure history pack options proxy rows settings)

# program_of TARGET: its name in tests/fuzz.
program_of() {
	case $1 in
	safetensors | npy | text | zip | legacy) echo model ;;
	*) echo "$1" ;;
	esac
}

# spell FOLDER TEXT...: a file for each text, with its backslash escapes undone.
spell() {
	local folder=$1 text count=0
	shift
	for text; do
		count=$((count + 1))
		printf %b "$text" >"$folder/spelled-$count"
	done
}

sow_records() {
	head -n 4 tests/data/selection/clients.tsv >"$1/clients"
	iconv -t UTF-16 "$1/clients" >"$1/utf-16"
	spell "$1" 'id=a samples=1.2e3 site="St. \\"M\\u00e9\\""\n# note\nid=b\n' 'a\n007\n[::1]:80\n' \
		'sep=;\r\ncid;Size;loss\r\nZo\xeb;1.200;0,5\r\n;;\r\n' \
		'\xef\xbb\xbfTitle, 2026\n\n,id,loss\n0,"x,""y""\nz","1,200.5"\n1,\x27=1,2\n' \
		'```json\n// one\n[{"ID": "\\ud83d\\ude00", "loss": -0.5e1, "a": null, "b": true},]\n```' \
		'{"id":1}\n{"id":2,"samples":3}\n' '["a", 7]'
}

sow_wire() {
	spell "$1" 'kind=allreduce wire=1 group="a b" seq=7 timeout=0.25 rank=3 size=9 length=28 op=trimmed trim=0.1 weight=0.3 quorum=2 grace=1.5 layout=58 bytes=58\nname=b2 dtype=I32 shape=[]\nname=b10 dtype=F32 shape=[2,3]\n' \
		'kind=allreduce rank=0 size=1 length=16 continues=yes op=sum dtype=BF16\r\n' \
		'kind=broadcast rank=1 size=2 length=7 fixed=yes mute=yes folder=yes root=1 bytes=2\nab' \
		'kind=allgather group=g seq=0 fetch=yes\nkind=error code=75 message="not yet"\n' \
		'length=5 lengths=2,0,3\nxxh3=0123456789abcdef ranks=3 weight=2.5 late=yes\n' \
		'run=r token=0123456789abcdef from=a to=b letter=orders lasting=yes encloses=m,n card=QQ length=3 xxh3=0123456789abcdef serial=2\n'
}

sow_flow() {
	local formats=tests/data/formats
	{ printf j && cat "$formats/run-1/fl.state"; } >"$1/journal"
	{ printf s && cat "$formats/site-folder-1/site"; } >"$1/site"
	{ printf d && cat "$formats/site-folder-1/runs/fedavg"; } >"$1/duty"
	{ printf o && cat "$formats/group-keys-2"; } >"$1/group-keys"
	{ printf h && tail -n +2 "$(grep -l letter=handout "$formats"/unattended-1/spool/mail/items/*)"; } >"$1/handout"
	{ printf d && cat "$formats/unattended-1/a.site/runs/swarm"; } >"$1/unattended"
	spell "$1" 'oformat=flpipe-orders version=1 run=r token=0123456789abcdef serial=7 resend=0123456789abcdef/\nreader=a all=yes card=QQ\ntask=2.1.3 bytes=214\naction=reduce round=2 step=1 term=3 site=a for=all rounds=9 time_limit=1.5 recipe="op=trimmed trim=0.1 clip=2" apply=yes quorum=1\nmodel=0123456789abcdef.pt weight=1\nmodel=0123456789abcdee.pt maker=bbbbb weight=2.5\nresult=all round=1 step=0 term=1 ending=done report="samples=1" model=0123456789abcdef.pt\nsent=1.0.1\n' \
		'lround=1 step=0 term=1 ending=done report="samples=3 gpu=\\"A 100\\"" model=0123456789abcdef.npz\n' \
		'oformat=flpipe-orders version=2 run=r token=0123456789abcdef serial=7 secure=yes box=0123456789abcdef.masked\ntask=1.4.1 bytes=113\naction=agree round=1 step=4 term=1 site=a for=all rounds=9 time_limit=0 quorum=0 secure_step=1 message="list=0\\n"\n' \
		'r{"samples":3,"val":{"auc":[0.9,null]},"note":"a b"}' \
		'lround=1 step=4 term=1 ending=done guarded=yes letter=QQ\n' \
		'lround=1 step=0 term=1 ending=failed reason="a\\u001b[2J\\nb"\n' \
		'rNum_Examples=7 loss=0.5 weight=2 metric=-1e3 reward=4 duration=90s status=OK id=b gpu="A 100"' \
		'nkind=site site=a online=yes keys="samples=12 region=\\"far north\\" available=1-2" card=QQ\n'
}

sow_pickles() {
	local file
	for file in tests/data/models/*.pt; do
		[[ $file == */legacy.pt ]] || unzip -p "$file" '*/data.pkl' >"$1/${file##*/}"
	done
}

# The first byte of each chooses the parser.
sow_keys() {
	local formats=tests/data/formats
	printf '\0' | cat - $formats/message-1.sealed >"$1/sealed"
	printf '\0' | cat - $formats/envelope-1.sealed >"$1/envelope"
	printf '\1' | cat - $formats/request-1.pem >"$1/request"
	printf '\3' | cat - $formats/ca-1/revoked.pem >"$1/revocations"
	tar -xOf $formats/site-1.kit cert.pem ca.pem revoked.pem | cat <(printf '\3') - >"$1/reply"
	spell "$1" '\x02Zo\xc3\xab' '\x04[::1]:80' '\x04hub.example.org:0' '\x04./fl.sock'
}

# The first byte of each chooses the parser.
sow_secure() {
	local formats=tests/data/formats
	{ printf t && tail -n +2 $formats/transcript-1; } >"$1/transcript"
	{ printf m && grep '^step=3\|^list=3' $formats/transcript-1; } >"$1/message"
	{ printf s && cat $formats/secrets-1; } >"$1/secrets"
}

# The first byte of each says which file it stands for.
sow_history() {
	local sample=tests/data/formats/history-1
	{ printf s && cat $sample/fl.state; } >"$1/state"
	{ printf r && cat $sample/a.site/runs/study/receipts; } >"$1/receipts"
	{ printf o && cat $sample/orders; } >"$1/orders"
}

sow_packs() {
	local file
	for file in tests/data/formats/pack-1/*.pack; do head -c -8 "$file" >"$1/${file##*/}"; done
}

sow_folders() {
	local format long
	printf -v long '\xc3\xa9%0120d' 0
	for format in ustar pax gnu; do
		tar -C tests/data/formats -b 1 --format $format -cf "$1/$format" ca-1/format
		[[ $format == ustar ]] || tar -C tests/data/formats -b 1 --format $format \
			--transform "s/ca-1/$long/" --no-recursion -cf "$1/$format-long" ca-1 ca-1/format
	done
	tar -C tests/data/formats -b 1 --hard-dereference -cf "$1/twice" ca-1/format ca-1/format
}

# sow TARGET FOLDER: fill the folder with seeds, and with the inputs that once showed a fault.
sow() {
	local models=tests/data/models
	mkdir -p "$2"
	case $1 in
	records) sow_records "$2" ;;
	options) spell "$2" '# A study\r\n--out = a b\r\n--secure\r\n-k 3' '--out="a"\n' '\xff\xfe-\0q\0\n\0' ;;
	proxy) spell "$2" 'http://me:p%40ss@[::1]:3128/\nHTTP/1.1 100 Go\r\n\r\nHTTP/1.0 200 OK\r\n\r\n' 'proxy\nHTTP/1.1 407 No\nProxy-Authenticate: NTLM\n\n' ;;
	rows) spell "$2" 'x,y\r\n1,"a\nb"\r\n\r\n2,c' '\xef\xbb\xbf# A title\nsep=;\nx;y\n1,5;b\nx;y\n' 'x\ty\n\xe9\t1\n' '\xff\xfex\0,\0y\0\n\0a\0,\0b\0' ;;
	settings) spell "$2" '{"r":2,"lora_alpha":8,"use_rslora":true,"alpha_pattern":{"x.q":2},"rank_pattern":{"^q":1}}' '{"id2label":{"0":"b"},"model":{"vocab":[["a",0.5]]},"added_tokens":[{"id":1}]}' ;;
	where) spell "$2" 'samples >= 1.5e3\n1.200,5' 'id != "a\\tb"\n007' 'site~^a|b$\nab' 'x<c10\n90ms' ;;
	state) cp tests/data/formats/{state-1,state-2,run-1/fl.state} "$2" ;;
	index) spell "$2" '' '\0\0\x10x' '\0\x20\x08x\0\x90\0x' '\x80ab' ;;
	safetensors) cp "$models"/*.safetensors tests/data/formats/avgm-1.moments "$2" ;;
	npy) cp "$models"/*.npy "$2" ;;
	text) cp "$models"/{w.csv,w.txt,w_f32le.raw} "$2" ;;
	zip) cp "$models"/{*.npz,bare_tensor.pt,tied.pt} "$2" ;;
	legacy) cp "$models/legacy.pt" "$2" ;;
	pickle) sow_pickles "$2" ;;
	shards) cp "$models"/sharded/*.json "$2" ;;
	wire) sow_wire "$2" ;;
	grpc) spell "$2" '\0\0\0\0\x0c\x08\x01\x10\x02\x1a\x02ab\x20\x01\x28\x02' '\x3b\x08\x81\x01\x3c\x3dabcd' 'a%20b' ;;
	kit) cp tests/data/formats/site-1.kit "$2" ;;
	keys) sow_keys "$2" ;;
	folder) sow_folders "$2" ;;
	flow) sow_flow "$2" ;;
	ledger) cat tests/data/formats/ledger-1{.key,} >"$2/sample" ;;
	boxes) cp tests/data/formats/boxes-1/{a.box,a.kit.masks} "$2" ;;
	pack) sow_packs "$2" ;;
	history) sow_history "$2" ;;
	secure) sow_secure "$2" ;;
	*) echo "$1: not one of ${TARGETS[*]}" >&2 && return 64 ;;
	esac
	[[ ! -d tests/data/fuzz/$1 ]] || cp tests/data/fuzz/"$1"/* "$2"
}
