# Each round's model is a target, and so is each client's report. `make -j` trains a round's
# clients side by side. Stop it however you like: the next make goes on, and ends with the same bytes.
ROUNDS := 30
COHORT := 10

makefile := $(lastword $(MAKEFILE_LIST))
digits := $(dir $(makefile))../digits
rounds := $(shell seq $(ROUNDS))
# The model that round $1 starts from.
before = models/$(word $1,0 $(rounds)).safetensors

MAKEFLAGS += --no-builtin-rules --no-print-directory
.SECONDEXPANSION:
.PHONY: all clean

all: models/$(ROUNDS).safetensors

# A killed make cannot delete a half-written target. flpipe's commands never leave one, and the
# other recipes write under another name first.

train: $(digits)/train.c
	$(CC) -O2 -o $@.new $< -lm && mv $@.new $@

clients.csv:
	$(digits)/deal 20 >$@.new && fl-register $@.new && mv $@.new $@

models/0.safetensors: | train
	mkdir -p models && ./train --init $@.new && mv $@.new $@

$(rounds:%=rounds/%/cohort): rounds/%/cohort: $$(call before,$$*) | clients.csv
	mkdir -p $(@D) && fl-select -k $(COHORT) --round $* >$@.new && mv $@.new $@

# rounds/ROUND/ID.report, with the client's model beside it.
rounds/%.report: | train
	FL_TASK=train FL_ID=$(*F) FL_MODEL=$(call before,$(*D)) FL_OUTPUT=rounds/$*.safetensors \
		./train >$@.new && mv $@.new $@

# Who trains is known only once the cohort is chosen, so a second make sees to the reports.
$(rounds:%=models/%.safetensors): models/%.safetensors: rounds/%/cohort
	@sed 's|.*|rounds/$*/&.report|' $< | xargs -r $(MAKE) -f $(makefile)
	fl-feedback --round $* --close rounds/$*/*.report | fl-allreduce --from - -o $@

clean:
	rm -rf models rounds data clients.csv train fl.state fl.state.idx
