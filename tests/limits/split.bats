# The limits of fl-split: the last value that is taken, and the first that is not. The million
# classes are in slow/limits-registry.bats.
load ../common/helpers

deal() { capped fl-split --no-sync --into 'data/{id}' "$@"; }

@test "a row has 1 MiB, in more cells than a record has keys" {
	row() { seq -s , -f 'c%g' 1000 && printf '%0*d%s\n' $(($1 - 999)) 0 "$(printf ',%.0s' {1..999})"; }
	row $((1 << 20)) >table
	deal table --clients 1
	cmp table data/1
	row $(((1 << 20) + 1)) >table
	refuses 65 "table:2: the line is longer than 1 MiB" deal table --clients 1
}

@test "a class or an id has 255 bytes" {
	printf 'c\n%0255d\n' 0 >table
	same "$(deal table --by c)" "id=$(tail -n 1 table) samples=1"
	same "$(deal table --by c --clients 1 --classes 1)" "id=1 samples=1"
	printf 'c\n%0256d\n' 0 >table
	refuses 65 "table:2: the id * has 256 bytes" deal table --by c
	refuses 65 "table:2: the class * has 256 bytes" deal table --by c --clients 1 --classes 1
}

@test "classes times clients go to 20 million, and alpha from 1e-100 to 1e100" {
	seq 0 20 >table
	refuses 65 "20 rows are too few" deal table --by 0 --clients 1000000 --dirichlet 1e100 --min-rows 1
	echo 21 >>table
	refuses 65 "21 classes times 952381 clients is over the limit of 20000000" \
		deal table --by 0 --clients 952381 --dirichlet 1e-100
	refuses 64 "from 1 to 1000000" deal --clients 1000001
	refuses 64 "is not from 1e-100" deal --dirichlet 9e-101
	refuses 64 "is not from 1e-100" deal --dirichlet 1.1e100
}
