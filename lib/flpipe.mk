# libflpipe. build/lib/pkgconfig/flpipe.pc finds the header and the library wherever they are.
LIBRARY_NAME := libflpipe.so.0
LIBRARY := $(BUILD)/lib/libflpipe.so.$(VERSION)
LIBRARY_FILES := $(LIBRARY) $(BUILD)/lib/$(LIBRARY_NAME) $(BUILD)/lib/libflpipe.so \
	$(BUILD)/lib/pkgconfig/flpipe.pc $(BUILD)/include/flpipe.h
INSTALLS += $(foreach file,$(LIBRARY_FILES),$(file):$(file:$(BUILD)/%=%))
# For a program in the build folder that uses the library as any other program would.
LINK_WITH_LIBRARY = $(LINK) -L$(BUILD)/lib -lflpipe -Wl,-rpath,$(abspath $(BUILD))/lib

all: $(LIBRARY_FILES)

$(LIBRARY): $(BUILD)/obj/lib/collective/flpipe.o $(INTERNAL) lib/flpipe.map
	$(call step,LINK) $(LINK) -shared -Wl,-soname,$(LIBRARY_NAME),--version-script=lib/flpipe.map \
		$(FL_LIBS)

$(BUILD)/lib/$(LIBRARY_NAME): $(LIBRARY)
	$(call step,LN) ln -sf $(<F) $@
$(BUILD)/lib/libflpipe.so: $(BUILD)/lib/$(LIBRARY_NAME)
	$(call step,LN) ln -sf $(<F) $@

$(BUILD)/include/flpipe.h: lib/flpipe.h
	$(call step,CP) cp $< $@

$(BUILD)/lib/pkgconfig/flpipe.pc: lib/flpipe.pc.in Makefile
	$(call step,GEN) sed 's/@VERSION@/$(VERSION)/' $< >$@
