# SPDX-License-Identifier: MIT
# The karena tool. It finds the library at run time and is not linked against it.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

PROTOC_C ?= protoc-c
# Generated code is a system header to the compiler and the linter.
PPROF_CODE := $(BUILD)/user/cli/generated/profile.pb-c

CLI_CPPFLAGS = -DKARENA_INSTALLED_LIBRARY='"$(LIBDIR)/libkarena.so.$(SOVERSION)"' \
	-isystem $(dir $(PPROF_CODE))
REPORT_LDLIBS := -liberty -ljson-c -lm -lprotobuf-c -lz
CLI_LDLIBS := -lelf -lkmod -lncursesw -ltinfo $(REPORT_LDLIBS)
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard user/cli/*.c user/cli/*/*.c))

all: $(BUILD)/karena

$(BUILD)/karena: $(addprefix $(BUILD)/user/base/,map.o parse.o settings.o)
$(BUILD)/karena: $(CLI_OBJECTS) $(PPROF_CODE).o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LDLIBS)

$(CLI_OBJECTS): $(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(CLI_CPPFLAGS) -c -o $@ $<

$(PPROF_CODE).c $(PPROF_CODE).h &: user/cli/report/profile.proto
	@mkdir -p $(@D)
	$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(PPROF_CODE).o: $(PPROF_CODE).c
	$(COMPILE_C) -c -o $@ $<

$(BUILD)/user/cli/report/pprof_decoder.o: $(PPROF_CODE).h
$(BUILD)/tidy/user/cli/report/pprof_decoder.c.ok: $(PPROF_CODE).h

# Rewritten only when LIBDIR changes, so that the tool never keeps a stale one.
$(BUILD)/user/cli/library.o: $(BUILD)/user/cli/libdir
$(BUILD)/user/cli/libdir: cli-force
	@mkdir -p $(@D)
	@echo '$(LIBDIR)' | cmp -s - $@ || echo '$(LIBDIR)' >$@
.PHONY: cli-force
