# SPDX-License-Identifier: MIT
WHERE_install := native
PACKAGES_install = bash-completion binutils mandoc pkgconf systemd $(MAN_PACKAGES)

# The slow checks. CHECKS="lintian clone" narrows them to those tests of the script `packages`.
.PHONY: test-packages
test-packages: deb
	@$(NEED) $(PACKAGES_install) crun dkms kmod lintian mmdebstrap openssl pahole passwd podman udev
	@$(NEED_TOOL) cmake
	@$(MAKE) -s $(JOBS_FLAG) all
	BUILD='$(BUILD)' selftests/install/packages $(CHECKS)
