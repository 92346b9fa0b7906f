# SPDX-License-Identifier: MIT
# `make deb` builds the Debian packages in $(BUILD)/deb. It works on a copy of the checkout, because
# dpkg-buildpackage writes both in the source tree and beside it. The build profile accepts a GCC 16
# that is not Debian's package; the Makefile still checks its version.

DEB_SOURCE := $(BUILD)/deb/karena-$(VERSION)
DEB_PACKAGES := build-essential debhelper dh-dkms git $(MAN_PACKAGES)

.PHONY: deb
deb:
	@$(NEED) $(DEB_PACKAGES)
	rm -rf $(BUILD)/deb
	mkdir -p $(DEB_SOURCE)
	git ls-files -z >$(BUILD)/deb/files
	xargs -0 cp -P --parents -t $(DEB_SOURCE) <$(BUILD)/deb/files
	cd $(DEB_SOURCE) && MAKEFLAGS= dpkg-buildpackage --no-sign --build-profiles=pkg.karena.external-gcc
	rm -rf $(DEB_SOURCE) $(BUILD)/deb/files
