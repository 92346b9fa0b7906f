# SPDX-License-Identifier: MIT
# `make install` and `make install-dkms`, and their undoing. docs/install.md is the manual.

BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/karena
# DKMS looks in /usr/src alone, so the module's files do not follow PREFIX.
DKMSDIR ?= /usr/src/karena-$(VERSION)
UDEVDIR ?= /usr/lib/udev/rules.d
AUTOLOADDIR ?= /usr/lib/modules-load.d
LDCONFIG ?= /sbin/ldconfig

PUBLIC_HEADERS := $(wildcard include/karena/*.h include/karena/*.hpp)
# The files that are made only to be installed.
STAGE := $(BUILD)/packaging
PC_FILES := $(patsubst user/%.in,$(STAGE)/%,$(wildcard user/*.pc.in))
CMAKE_FILES := $(patsubst packaging/%.in,$(STAGE)/%,$(wildcard packaging/*.cmake.in))

include packaging/man/build.mk

# Each manifest is read twice: with $(1) as `install` and as `uninstall`.
#
#   $(1)_files  directory, files, mode       $(1)_file  path, file
#   $(1)_links  directory, names, target     $(1)_man_links  header
define user_manifest
$(foreach lib,$(SHARED_LIBRARIES:%=lib%.so),
$(call $(1)_file,$(LIBDIR)/$(lib).$(VERSION),$(BUILD)/$(lib))
$(call $(1)_links,$(LIBDIR),$(lib).$(SOVERSION) $(lib),$(lib).$(VERSION)))
$(call $(1)_files,$(LIBDIR),$(STATIC_LIBRARIES:%=$(BUILD)/lib%.a))
$(call $(1)_files,$(LIBDIR)/pkgconfig,$(PC_FILES))
$(call $(1)_files,$(LIBDIR)/cmake/karena,$(CMAKE_FILES))
$(call $(1)_files,$(INCLUDEDIR)/karena,$(PUBLIC_HEADERS))
$(call $(1)_files,$(INCLUDEDIR)/linux,include/uapi/linux/karena.h)
$(call $(1)_files,$(BINDIR),$(BUILD)/karena,755)
$(call $(1)_file,$(DATADIR)/bash-completion/completions/karena,packaging/completion.bash)
$(call $(1)_files,$(DOCDIR),$(wildcard docs/*.*))
$(call $(1)_files,$(DOCDIR)/examples,$(wildcard examples/*.*))
$(foreach section,$(MAN_SECTIONS),
$(call $(1)_files,$(MANDIR)/man$(section),$(filter %.$(section),$(MAN_PAGES))))
$(foreach header,$(C_HEADERS),
$(call $(1)_man_links,$(header)))
endef

define dkms_manifest
$(foreach file,$(MODULE_SOURCES),
$(call $(1)_file,$(DKMSDIR)/$(file),$(file)))
$(call $(1)_files,$(DKMSDIR),$(STAGE)/dkms.conf)
$(call $(1)_files,$(UDEVDIR),packaging/60-karena.rules)
$(call $(1)_file,$(AUTOLOADDIR)/karena.conf,packaging/modules-load.conf)
endef

staged = '$(subst ','\'',$(DESTDIR))$(1)'

# install(1) makes a new file, so a running program keeps the library that it has mapped.
install_file = install -D -m 644 $(2) $(call staged,$(1))
install_files = install -D -m $(or $(3),644) -t $(call staged,$(1)) $(2)
install_links = $(if $(2),cd $(call staged,$(1)) && for link in $(2); do ln -sf $(3) $$link || exit; done)
install_man_links = $(call install_links,$(MANDIR)/man3,$(addsuffix .3,$(call calls_of,$(1))),$(call page_of,$(1)))
uninstall_file = rm -f $(call staged,$(1))
uninstall_files = rm -f $(foreach name,$(notdir $(2)),$(call staged,$(1)/$(name)))
uninstall_links = $(uninstall_files)
# By their target, so that uninstalling does not need the pages to be built.
uninstall_man_links = [ ! -d $(call staged,$(MANDIR)/man3) ] || \
	find $(call staged,$(MANDIR)/man3/) -maxdepth 1 -lname $(call page_of,$(1)) -delete

# Only for directories that are karena's own.
prune = for top in $(foreach path,$(1),$(call staged,$(path))); do \
	[ ! -d "$$top" ] || find "$$top" -type d -empty -delete || exit; done
refresh_loader = $(if $(DESTDIR),,[ "$$(id -u)" -ne 0 ] || $(LDCONFIG))

.PHONY: install uninstall install-dkms uninstall-dkms install-paths
install: install-paths all $(PC_FILES) $(CMAKE_FILES) $(MAN_PAGES)
	$(call user_manifest,install)
	$(refresh_loader)

uninstall: install-paths
	$(call user_manifest,uninstall)
	$(call prune,$(LIBDIR)/cmake/karena $(INCLUDEDIR)/karena $(DOCDIR))
	$(refresh_loader)

install-dkms: $(STAGE)/dkms.conf
	$(call dkms_manifest,install)

uninstall-dkms:
	$(call dkms_manifest,uninstall)
	$(call prune,$(DKMSDIR))

# These paths end up in LD_PRELOAD, linker flags and C strings, which share no way of quoting.
install-paths:
	@$(foreach name,PREFIX LIBDIR BINDIR INCLUDEDIR DATADIR MANDIR DOCDIR, \
		case '$(subst ','\'',$($(name)))/' in ([!/]* | *[!-+@~./_[:alnum:]]*) \
			echo '$(name) must be an absolute path of letters, digits and -+@~./_' >&2; exit 1;; \
		esac;)

# Made every time, since they hold paths from the command line; and replaced, not rewritten, since
# `sudo make install` may have left them.
define fill_in
	@mkdir -p $(@D) && rm -f $@
	sed -e 's|@VERSION@|$(VERSION)|; s|@SOVERSION@|$(SOVERSION)|' \
		-e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
		-e 's|@LIBDIR_TO_INCLUDEDIR@|$(shell realpath -ms --relative-to=$(LIBDIR) $(INCLUDEDIR))|' \
		-e 's|@SHARED_LIBRARIES@|$(SHARED_LIBRARIES)|; s|@STATIC_LIBRARIES@|$(STATIC_LIBRARIES)|' \
		$< >$@
endef

# Made by whoever builds, who can then clean up after `sudo make install`.
all: | $(MAN)
$(MAN):
	@mkdir -p $@

$(STAGE)/%: user/%.in install-paths
	$(fill_in)

$(STAGE)/%: packaging/%.in install-paths
	$(fill_in)
