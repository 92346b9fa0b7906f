# SPDX-License-Identifier: MIT
# These start the tool, glibc's mtrace script, pprof and a browser.

WHERE_profile := native
PACKAGES_profile := binutils chromium-headless-shell golang-1.19-go jq libc-devtools perl

# The tests read these functions' names and lines, and must do without frame pointers.
$(BUILD)/selftests/profile/helpers/shop: TEST_CFLAGS += -O2 -g -fomit-frame-pointer \
	-fno-optimize-sibling-calls -fno-ipa-cp -fno-ipa-sra -ffile-prefix-map=$(CURDIR)=.
