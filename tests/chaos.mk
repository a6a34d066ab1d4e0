SEEDS ?= $(shell seq 100)

.PHONY: chaos
chaos: test-programs ## Kill every part of 100 runs at random, and compare their models (SEEDS=...)
	@tests/chaos/run $(SEEDS)
