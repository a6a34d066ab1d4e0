# tests/unit/NAME.c is a cmocka program, and tests/tools/NAME.c a program for the BATS files.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
# The folders left out here have targets of their own. WITHOUT names more folders or files.
LEFT_OUT := $(foreach name,compat cross interop slow tsan $(WITHOUT),tests/$(name)/% tests/$(name).bats)
BATS_TESTS := $(filter-out $(LEFT_OUT),$(wildcard tests/*/*.bats))
BENCHMARKS := $(patsubst tests/bench/bench_%.py,bench-%,$(wildcard tests/bench/bench_*.py))
PACKAGES += bats libcmocka-dev binutils iproute2 procps util-linux mount time strace
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
	-fno-omit-frame-pointer
export FL_BUILD := $(abspath $(BUILD))

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(INTERNAL)
	$(call step,LINK) $(LINK) -lcmocka $(FL_LIBS)
$(BUILD)/tests/tools/%: $(BUILD)/obj/tests/tools/%.o $(INTERNAL)
	$(call step,LINK) $(LINK) $(FL_LIBS)

.PHONY: test-programs test slow sanitize-programs sanitize setup-peers interop bench $(BENCHMARKS) bench-growth
test-programs: all $(UNIT_TESTS) $(TEST_TOOLS) $(TEST_PROGRAMS)

test: test-programs ## Run the tests (TESTS=tests/FOLDER/NAME.bats for some); no Python, no network
	@tests/common/run $(or $(TESTS),$(BATS_TESTS) $(UNIT_TESTS))

slow: test-programs ## Run the tests that take minutes or gigabytes, such as the largest limits
	@FL_TEST_TIMEOUT=900 FL_TEST_JOBS=1 tests/common/run $(or $(TESTS),$(wildcard tests/slow/*.bats))

SANITIZED = BUILD=$(BUILD)/sanitize CFLAGS='-O1 -g1 $(SANITIZERS)'
sanitize-programs:
	@$(MAKE) test-programs $(SANITIZED)
sanitize: ## Run the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	@FL_SANITIZED=1 $(MAKE) test $(SANITIZED)

setup-peers:
	@.ci/setup python3-venv $(PEER_PACKAGES)

interop: test-programs setup-peers ## Test against real peers, which it downloads from PyPI
	@FL_TEST_TIMEOUT=1800 FL_TEST_JOBS=1 tests/common/run $(or $(TESTS),$(wildcard tests/interop/*.bats))

RUN_BENCHMARK = PATH='$(FL_BUILD)/bin:$(FL_BUILD)/tests/tools':"$$PATH" python3 -B
MEASURE_GROWTH = bats --tap tests/slow/growth.bats

# One at a time, even under -j: each needs the whole machine.
bench: test-programs setup-peers $(BENCH_PROGRAMS) ## Measure against floors and peers (bench-NAME runs one)
	@status=0; for name in $(BENCHMARKS:bench-%=%); do \
		$(RUN_BENCHMARK) tests/bench/bench_$$name.py || status=1; done; \
		$(MEASURE_GROWTH) || status=1; exit $$status
$(BENCHMARKS): bench-%: test-programs setup-peers $(BENCH_PROGRAMS)
	@$(RUN_BENCHMARK) tests/bench/bench_$*.py $(ARGS)
bench-growth: test-programs
	@$(MEASURE_GROWTH)
