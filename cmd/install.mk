# INSTALLS lists FILE:PLACE pairs, the place under PREFIX. `uninstall` undoes the same list.
MAN_PAGES := $(wildcard man/*.[1-8])
EXAMPLE_FILES := $(sort $(shell find examples -type f ! -name '*.mk' ! -name '*.pyc'))
ZSH_COMPLETION := $(BUILD)/share/_flpipe
INSTALLS += $(foreach file,$(COMMANDS),$(file):bin/$(notdir $(file)) \
		cmd/completions/flpipe.bash:share/bash-completion/completions/$(notdir $(file))) \
	$(foreach page,$(MAN_PAGES),$(page):share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
	$(foreach file,$(EXAMPLE_FILES),$(file):share/flpipe/$(file)) \
	$(ZSH_COMPLETION):share/zsh/site-functions/_flpipe \
	tests/bats/flpipe/load.bash:lib/bats/flpipe/load.bash \
	$(patsubst %,%:share/doc/flpipe/README.md,$(wildcard README.md))
PACKAGES += zsh dpkg-dev

all: $(ZSH_COMPLETION)
$(ZSH_COMPLETION): cmd/completions/flpipe.zsh cmd
	$(call step,GEN) sed '1s/@COMMANDS@/$(notdir $(COMMANDS))/' $< >$@

# The shell leaves the tilde of `make PREFIX=~/.local` alone.
DESTINATION = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))
IS_SYSTEM_WIDE = $(if $(DESTDIR),,$(filter /usr /usr/local,$(PREFIX:/=)))
# The system's own folders stay, even when they are empty.
KEPT_FOLDERS = .$(if $(IS_SYSTEM_WIDE),|bin|include|lib|libexec|share|share/man)
REFRESH_LOADER = $(if $(IS_SYSTEM_WIDE),[ "$$(id -u)" -ne 0 ] || /sbin/ldconfig)

.PHONY: install uninstall deb dist
install: all ## Install under PREFIX (and DESTDIR)
	@set -e; umask 022; for pair in $(INSTALLS); do \
		file=$${pair%%:*} place='$(DESTINATION)'/$${pair#*:}; \
		if [ -L "$$file" ]; then mkdir -p "$${place%/*}"; cp -Pf "$$file" "$$place"; \
		elif [ -x "$$file" ]; then install -D -m 755 "$$file" "$$place"; \
		else install -D -m 644 "$$file" "$$place"; fi; \
	done
	@$(REFRESH_LOADER)

uninstall: ## Remove what install put there, and the folders that this empties
	@set -e; for pair in $(INSTALLS); do \
		place=./$${pair#*:}; rm -f '$(DESTINATION)'/"$$place"; \
		while place=$${place%/*}; do \
			case $${place#./} in $(KEPT_FOLDERS)) break; esac; \
			rmdir '$(DESTINATION)'/"$$place" 2>/dev/null || break; \
		done; \
	done
	@$(REFRESH_LOADER)

DEB_TREE := $(BUILD)/debian/flpipe
deb: all ## Build a Debian package in build/
	@rm -rf $(dir $(DEB_TREE))
	@$(MAKE) install DESTDIR=$(DEB_TREE) PREFIX=/usr
	@cmd/package-deb $(DEB_TREE) $(VERSION) $(BUILD)

TARBALL := $(BUILD)/flpipe-$(VERSION).tar.gz
# A tarball has no git to ask, and can be packed again all the same.
LIST_SOURCES = $(if $(wildcard .git),git ls-files -z,find Makefile $(wildcard README.md) \
	$(wildcard .[a-z]*) cmd examples lib man tests -type f ! -name '*.pyc' -print0)
dist: ## Pack the sources into a tarball in build/
	@mkdir -p $(BUILD)
	@$(LIST_SOURCES) >$(TARBALL).list
	@LC_ALL=C sort -z $(TARBALL).list | tar --create --gzip --file $(TARBALL) --owner=0 --group=0 \
		--numeric-owner --mode=go-w --transform 's|^|flpipe-$(VERSION)/|S' --null --files-from -
	@rm $(TARBALL).list; echo $(TARBALL)
