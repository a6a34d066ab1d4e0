ARM_ROOT := $(abspath $(BUILD))/arm64-root
ARM_LIBS := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu
OPENSSL_4 := $(abspath $(BUILD))/openssl-4-root
ARM_TESTS := $(patsubst %,tests/unit/%,base dtype models reduce select state)

.PHONY: setup-cross cross
setup-cross:
	@.ci/setup clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@tests/cross/libraries $(ARM_ROOT) $(filter %-dev,$(PACKAGES))
	@command -v micromamba >/dev/null || { echo 'make cross needs micromamba, for OpenSSL 4.' >&2; false; }
	@test -d $(OPENSSL_4)/include/openssl || micromamba create -y -q -p $(OPENSSL_4) -c conda-forge 'openssl=4'

cross: setup-cross test-programs ## Compare builds by clang and for aarch64 with gcc's, and test one with OpenSSL 4
	@$(MAKE) all BUILD=$(BUILD)/clang CC=clang CFLAGS='$(CFLAGS) -Werror'
	@$(MAKE) all $(ARM_TESTS:%=$(BUILD)/aarch64/%) BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc \
		MPI= CFLAGS='$(CFLAGS) -Werror' \
		CPPFLAGS='-idirafter $(ARM_ROOT)/usr/include -idirafter $(ARM_ROOT)/usr/include/aarch64-linux-gnu' \
		LDFLAGS='-L$(ARM_LIBS) -Wl,-rpath-link,$(ARM_LIBS):$(ARM_ROOT)/lib/aarch64-linux-gnu --sysroot=$(ARM_ROOT)'
	@FL_TEST_TIMEOUT=900 tests/common/run tests/cross/same-bytes.bats
	@$(MAKE) test BUILD=$(BUILD)/openssl-4 CFLAGS='-O0 -Werror' CPPFLAGS=-I$(OPENSSL_4)/include \
		LDFLAGS='-L$(OPENSSL_4)/lib -Wl,-rpath,$(OPENSSL_4)/lib' \
		TESTS='$(wildcard tests/security/*.bats) $(addprefix $(BUILD)/openssl-4/tests/unit/,tls seal orders secure gaussian)'
