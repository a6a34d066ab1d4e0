COVERAGE_TARGET := 90

# FL_SANITIZED: counters, like sanitizers, void the tests' measures of memory and system calls.
.PHONY: coverage
coverage: ## Count the lines of lib/ that the tests run; build/coverage/missed lists the others
	@find $(BUILD)/coverage -name '*.gcda' -delete 2>/dev/null || true
	@FL_SANITIZED=1 $(MAKE) test BUILD=$(BUILD)/coverage CC=gcc \
		CFLAGS='-Og --coverage -fprofile-update=atomic'
	@$(MAKE) coverage-report

.PHONY: coverage-report
coverage-report:
	@gcov --stdout $(patsubst %.c,$(BUILD)/coverage/obj/%.o,$(LIB_SOURCES)) 2>/dev/null | \
		awk -v target=$(COVERAGE_TARGET) -v missed=$(BUILD)/coverage/missed -f tests/mk/coverage.awk
