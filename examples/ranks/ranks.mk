TEST_PROGRAMS += $(BUILD)/examples/ranks/rank

$(BUILD)/examples/ranks/rank: $(BUILD)/obj/examples/ranks/rank.o $(BUILD)/lib/libflpipe.so
	$(call step,LINK) $(LINK_WITH_LIBRARY)
