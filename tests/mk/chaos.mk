SEEDS ?= $(shell seq 100)

# A run mostly waits, so four go at once.
.PHONY: chaos
chaos: test-programs ## Kill every part of 100 runs at random, and compare their models (SEEDS=...)
	@echo $(SEEDS) | xargs -n 25 -P 4 tests/chaos/run
	@echo 'All $(words $(SEEDS)) runs gave the same bytes.'
