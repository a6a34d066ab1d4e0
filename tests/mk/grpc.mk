PEER_PACKAGES += openssl

$(BUILD)/tests/tools/lasting-rank: $(BUILD)/obj/tests/tools/lasting-rank.o $(LIBRARY_FILES)
	$(call step,LINK) $(LINK_WITH_LIBRARY)
