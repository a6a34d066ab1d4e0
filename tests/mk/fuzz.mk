# tests/fuzz/NAME.c feeds one parser. `make fuzz` links it with libFuzzer. `make test` links it
# with replay.c, to run it on its seeds and on the inputs that once showed a fault.
FUZZ_SECONDS ?= 600
FUZZERS := $(filter-out harness replay,$(basename $(notdir $(wildcard tests/fuzz/*.c))))
FUZZ_HARNESS := $(BUILD)/obj/tests/fuzz/harness.o $(INTERNAL)
TEST_PROGRAMS += $(FUZZERS:%=$(BUILD)/tests/replay/%)

$(BUILD)/tests/replay/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/obj/tests/fuzz/replay.o $(FUZZ_HARNESS)
	$(call step,LINK) $(LINK) $(FL_LIBS)
$(BUILD)/tests/fuzzer/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_HARNESS)
	$(call step,LINK) $(LINK) -fsanitize=fuzzer $(FL_LIBS)

.PHONY: setup-fuzz fuzzers fuzz
setup-fuzz:
	@.ci/setup clang libclang-rt-14-dev llvm unzip

fuzzers: $(FUZZERS:%=$(BUILD)/tests/fuzzer/%)

fuzz: setup-fuzz ## Fuzz each parser for FUZZ_SECONDS (FUZZ='wire kit' for some)
	@$(MAKE) fuzzers BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link $(SANITIZERS)'
	@tests/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)
