TEST_PROGRAMS += $(BUILD)/tests/faults/disk.so

# Without CFLAGS, as it is loaded ahead of any sanitizer.
$(BUILD)/tests/faults/disk.so: tests/faults/disk.c $(BUILD)/obj/flags
	$(call step,LINK) $(CC) $(FL_CPPFLAGS) $(FL_CFLAGS) -fvisibility=default -O1 -U_FORTIFY_SOURCE \
		-shared -o $@ $<
