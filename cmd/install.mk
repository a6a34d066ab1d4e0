# INSTALLS lists FILE:PLACE pairs, the place under PREFIX. `uninstall` undoes the same list.
MAN_PAGES := $(wildcard man/*.[1-8])
INSTALLS += $(foreach file,$(COMMANDS),$(file):bin/$(notdir $(file))) \
	$(foreach page,$(MAN_PAGES),$(page):share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page)))

.PHONY: install uninstall
install: all ## Install under PREFIX (and DESTDIR)
	@set -e; for pair in $(INSTALLS); do \
		file=$${pair%%:*} place='$(DESTDIR)$(PREFIX)'/$${pair#*:}; \
		if [ -L "$$file" ]; then mkdir -p "$${place%/*}"; cp -Pf "$$file" "$$place"; \
		elif [ -x "$$file" ]; then install -D -m 755 "$$file" "$$place"; \
		else install -D -m 644 "$$file" "$$place"; fi; \
	done

uninstall: ## Remove what install put there
	@set -e; for pair in $(INSTALLS); do rm -f '$(DESTDIR)$(PREFIX)'/"$${pair#*:}"; done
