DIGITS_TRAINER := $(BUILD)/examples/digits/train
TEST_PROGRAMS += $(DIGITS_TRAINER)
PACKAGES += mawk

$(DIGITS_TRAINER): $(BUILD)/obj/examples/digits/train.o
	$(call step,LINK) $(LINK) -lm

.PHONY: demo
demo: all $(DIGITS_TRAINER) ## Train a model of handwritten digits over 20 clients, in build/demo
	@rm -rf $(BUILD)/demo; mkdir $(BUILD)/demo; cp $(DIGITS_TRAINER) $(BUILD)/demo
	@cd $(BUILD)/demo && PATH='$(abspath $(BUILD))/bin':"$$PATH" '$(CURDIR)/examples/digits/run'
