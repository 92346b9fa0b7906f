# SPDX-License-Identifier: MIT
# Debian's clients of libgc on the collector, outside `make test`.

.PHONY: trial-libgc-clients
trial-libgc-clients:
	@$(NEED) asymptote ecl guile-3.0 nix-bin w3m
	@$(MAKE) -s $(JOBS_FLAG) $(BUILD)/libkarena-gc.so
	BUILD='$(BUILD)' selftests/stress/collector/clients.sh
