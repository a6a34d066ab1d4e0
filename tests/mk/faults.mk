PACKAGES += bindfs
TEST_PROGRAMS += $(BUILD)/tests/faults/disk.so $(BUILD)/tests/faults/quota.so

# Without CFLAGS, as these are loaded ahead of any sanitizer.
$(BUILD)/tests/faults/%.so: tests/faults/%.c $(BUILD)/obj/flags
	$(call step,LINK) $(CC) $(FL_CPPFLAGS) $(FL_CFLAGS) -fvisibility=default -O1 -U_FORTIFY_SOURCE \
		-shared -o $@ $<
