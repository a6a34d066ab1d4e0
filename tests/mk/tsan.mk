.PHONY: tsan
tsan: ## Run all threaded code under ThreadSanitizer
	@$(MAKE) --silent $(patsubst $(BUILD)/%,$(BUILD)/tsan/%,$(COMMANDS) $(TEST_TOOLS)) \
		BUILD=$(BUILD)/tsan CFLAGS='-O0 -g1 -fsanitize=thread'
	@FL_BUILD=$(FL_BUILD)/tsan FL_SANITIZED=1 FL_TEST_TIMEOUT=600 TSAN_OPTIONS=halt_on_error=1 \
		tests/common/run $(or $(TESTS),$(wildcard tests/tsan/*.bats) tests/runs/large.bats)
