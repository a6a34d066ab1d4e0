# The first release, built from the history by its own Makefile. tests/compat/commit names it.
RELEASE_COMMIT := $(file <tests/compat/commit)
RELEASE := $(BUILD)/compat

.PHONY: compat first-release
compat: first-release test-programs ## Test against the first release, which it builds from git's history
	@tests/common/run $(or $(TESTS),$(wildcard tests/compat/*.bats))

# Through a phony target, a missing history is reported before anything else is compiled.
first-release: $(RELEASE)/built

# -O0 builds in a fraction of the time, and no result depends on the optimiser. A benchmark does.
$(RELEASE)/built: RELEASE_CFLAGS := CFLAGS=-O0
BENCH_PROGRAMS += $(BUILD)/released/built
$(RELEASE)/built $(BUILD)/released/built: tests/compat/commit | $(filter setup,$(MAKECMDGOALS))
	@git cat-file -e $(RELEASE_COMMIT) || { \
		echo 'make compat needs git, and the first release (commit $(RELEASE_COMMIT)) in the history.'; \
		echo 'A tarball has no history. In a shallow clone, run: git fetch --unshallow'; false; } >&2
	$(call step,GIT) rm -rf $(@D)/*; \
		git archive -o $(@D)/source.tar $(RELEASE_COMMIT) Makefile cmd lib examples && \
		tar -C $(@D) -xf $(@D)/source.tar
	@$(MAKE) --silent -C $(@D) BUILD=build $(RELEASE_CFLAGS) CPPFLAGS= MPI= all build/examples/ranks/rank >/dev/null
	@touch $@
