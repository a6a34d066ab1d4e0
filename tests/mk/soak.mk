SOAK_SECONDS ?= 1200

.PHONY: soak
soak: test-programs ## Work one server for SOAK_SECONDS, and see that it does not grow
	@tests/soak/run $(SOAK_SECONDS)
