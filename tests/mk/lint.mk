SOURCE_FOLDERS := cmd lib examples tests
C_FILES := $(sort $(shell find $(SOURCE_FOLDERS) -name '*.[ch]'))
SHELL_FILES = $(sort $(shell find $(SOURCE_FOLDERS) -name '*.bats' -o -name '*.bash'; \
	grep -rlIE '^#!.*[/ ](ba)?sh$$' .ci $(SOURCE_FOLDERS)))
TYPED_FOLDERS = $(sort $(dir $(shell find examples tests/bench -name '*.py')))
LINTERS = "$$(tests/peers/venv lint)"/bin
# At its default of 225,000 steps a function, the analyser alone takes five minutes on two cores.
ANALYSER_STEPS ?= 40000
ANALYSER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_STEPS)
C_CHECKS := $(patsubst %.c,$(BUILD)/lint/%.ok,$(filter %.c,$(C_FILES)))

.PHONY: setup-lint lint lint-c lint-includes lint-format lint-shell lint-man lint-python format
setup-lint: ## Install the linters
	@.ci/setup clang-format clang-tidy shellcheck mandoc python3-venv

lint: lint-c lint-includes lint-format lint-shell lint-man lint-python ## Run the linters and type checkers
lint-c: $(C_CHECKS)
$(C_CHECKS) lint-includes lint-format lint-shell lint-man lint-python: | $(filter setup%,$(MAKECMDGOALS))

# Some warnings need the optimiser. Whoever builds with -Werror can save that with -fsyntax-only.
LINT_COMPILE ?= -S -o /dev/null
$(BUILD)/lint/%.ok: %.c .clang-tidy
	$(call step,LINT) $(CC) $(call flags_for,$<) $(FL_CFLAGS) $(CFLAGS) -g0 -Werror -MMD -MP -MT $@ \
		-MF $(@:.ok=.d) $(LINT_COMPILE) $< && \
		{ clang-tidy --quiet $< -- $(call flags_for,$<) $(WARNINGS) $(ANALYSER_FLAGS) >$@ 2>&1 || \
		{ cat $@; false; }; }
-include $(wildcard $(C_CHECKS:.ok=.d))

# Compiling all headers as one file finds a name that two of them define.
lint-includes:
	@tests/lint/includes
	@printf '#include "%s"\n' $(filter lib/%.h cmd/%.h,$(C_FILES)) | \
		$(CC) $(FL_CPPFLAGS) $(AVX2_FLAGS) $(WARNINGS) -Werror -fsyntax-only -xc -
lint-format:
	@clang-format --dry-run -Werror $(C_FILES)
lint-shell:
	@shellcheck -x -P SCRIPTDIR $(SHELL_FILES)
# "style" would also report the pages that this machine has not installed.
lint-man:
	@mandoc -T lint -W warning $(MAN_PAGES) </dev/null
# mypy takes a folder at a time, as two examples may each have a train.py.
lint-python:
	@$(LINTERS)/ruff check --quiet --no-cache examples tests
	@$(LINTERS)/ruff format --quiet --no-cache --diff examples tests
	@set -e; for folder in $(TYPED_FOLDERS); do \
		$(LINTERS)/mypy --config-file .mypy.ini --cache-dir $(BUILD)/lint/mypy $$folder; done

format: ## Lay out the C and Python sources as lint wants them
	@clang-format -i $(C_FILES)
	@$(LINTERS)/ruff format --quiet --no-cache examples tests
