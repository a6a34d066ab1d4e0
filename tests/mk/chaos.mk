SEEDS ?= $(shell seq 300)

# A run mostly waits, so four go at once.
.PHONY: chaos
chaos: test-programs ## Disturb 300 runs by kills and 300 by mishaps, and compare their models (SEEDS=...)
	@echo $(SEEDS) | xargs -n 25 -P 4 tests/chaos/kills
	@echo $(SEEDS) | xargs -n 25 -P 4 tests/chaos/mishaps
	@echo 'Under kills and under mishaps, all $(words $(SEEDS)) runs gave the same bytes.'
