ARM_ROOT := $(abspath $(BUILD))/arm64-root
ARM_LIBS := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu
ARM_TESTS := $(patsubst %,tests/unit/%,base dtype models reduce select state)

.PHONY: setup-cross cross
setup-cross:
	@.ci/setup clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@tests/cross/libraries $(ARM_ROOT) $(filter %-dev,$(PACKAGES))

cross: setup-cross test-programs ## Build with clang and for aarch64, and compare their results with gcc's
	@$(MAKE) all BUILD=$(BUILD)/clang CC=clang CFLAGS='$(CFLAGS) -Werror'
	@$(MAKE) all $(ARM_TESTS:%=$(BUILD)/aarch64/%) BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc \
		MPI= CFLAGS='$(CFLAGS) -Werror' \
		CPPFLAGS='-idirafter $(ARM_ROOT)/usr/include -idirafter $(ARM_ROOT)/usr/include/aarch64-linux-gnu' \
		LDFLAGS='-L$(ARM_LIBS) -Wl,-rpath-link,$(ARM_LIBS):$(ARM_ROOT)/lib/aarch64-linux-gnu --sysroot=$(ARM_ROOT)'
	@FL_TEST_TIMEOUT=900 tests/common/run tests/cross/same-bytes.bats
