.PHONY: tsan
tsan: ## Run the commands' threads under ThreadSanitizer
	@$(MAKE) --silent $(patsubst %,$(BUILD)/tsan/%,bin/fl-allreduce bin/fl-model bin/fl-register \
		tests/tools/make-model) \
		BUILD=$(BUILD)/tsan CFLAGS='-O0 -g1 -fsanitize=thread'
	@FL_BUILD=$(FL_BUILD)/tsan FL_SANITIZED=1 tests/run tests/tsan/threads.bats
