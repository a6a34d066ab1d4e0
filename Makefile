# `make help` lists the targets. Sources are found by folder, so a new file needs no line here.
VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
# The fortified C library needs the optimiser, so whoever replaces the one replaces the other.
CFLAGS ?= -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wundef -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-unused-parameter -Wno-missing-field-initializers
# -ffp-contract=off: a fused multiply-add rounds differently, and only some CPUs have one.
FL_CPPFLAGS := -std=c17 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DFL_VERSION='"$(VERSION)"' -Ilib
FL_CFLAGS := -ffp-contract=off -fno-math-errno -pthread -fPIC -fvisibility=hidden \
	-fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections $(WARNINGS)
# --as-needed: a command loads only the libraries that it calls, as each costs start-up time.
FL_LDFLAGS := -pthread -Wl,--as-needed,--gc-sections,-z,relro,-z,now,-z,noexecstack
FL_LIBS := -lxxhash -ljansson -larchive -ldeflate -lz -lzstd -levent_core -lnghttp2 -lssl -lcrypto -lm
# Files named *_avx2.c are entered only after a look at the CPU. The compiler is asked late,
# since in `make setup demo` it is not there at first.
AVX2_FLAGS = $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),-mavx2 -mf16c)
flags_for = $(FL_CPPFLAGS) $(if $(filter %_avx2.c,$1),$(AVX2_FLAGS)) $(FLAGS_$1)

COMPILE = $(CC) $(call flags_for,$<) $(CPPFLAGS) $(FL_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<
LINK = $(CC) $(CFLAGS) $(FL_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^)
# `make V=1` shows whole commands.
step = $(if $V,,@printf '  %-7s %s\n' '$1' '$@';) mkdir -p $(@D);

objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $1)))
LIB_SOURCES := $(shell find lib -name '*.c')
# The MPI module is a shared object of its own, so that nothing else links MPI.
LIB_OBJECTS := $(filter-out %/mpi/module.o,$(call objects_of,$(LIB_SOURCES)))
INTERNAL := $(BUILD)/obj/libinternal.a
COMMANDS := $(patsubst cmd/%/main.c,$(BUILD)/bin/%,$(wildcard cmd/*/main.c))
PACKAGES := gcc libc6-dev pkg-config libxxhash-dev libjansson-dev libarchive-dev libdeflate-dev \
	zlib1g-dev libzstd-dev libevent-dev libssl-dev libnghttp2-dev

.PHONY: all setup clean help FORCE
all: $(COMMANDS) ## Build the commands into build/bin (the default)

setup: ## Install the Debian packages that the build and the tests need
	@.ci/setup $(PACKAGES)

# A file that holds a text and changes only with it, so that new flags or a deleted source rebuild.
remember = @mkdir -p $(@D); echo '$(subst ','\'',$1)' | cmp -s - $@ || echo '$(subst ','\'',$1)' >$@

# In `make -j setup test`, nothing compiles before the packages are there.
$(BUILD)/obj/flags: FORCE | $(filter setup,$(MAKECMDGOALS))
	$(call remember,$(CC) $(FL_CPPFLAGS) $(CPPFLAGS) $(FL_CFLAGS) $(CFLAGS) $(LDFLAGS))
$(BUILD)/obj/members: FORCE
	$(call remember,$(LIB_OBJECTS))

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	$(call step,CC) $(COMPILE)

# q appends, since files in different folders may have one name.
$(INTERNAL): $(LIB_OBJECTS) $(BUILD)/obj/members
	$(call step,AR) rm -f $@; $(AR) qcs $@ $(LIB_OBJECTS)

.SECONDEXPANSION:
$(BUILD)/bin/%: $$(call objects_of,cmd/$$*/*.c) $(INTERNAL)
	$(call step,LINK) $(LINK) $(FL_LIBS)

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		while IFS='|' read -r name text; do printf '  %-12s %s\n' "$$name" "$$text"; done
	@echo 'Variables: BUILD, PREFIX, DESTDIR, CC, CFLAGS, LDFLAGS; V=1 shows whole commands.'

include $(sort $(wildcard lib/*.mk cmd/*.mk examples/*/*.mk)) $(sort $(wildcard tests/mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
