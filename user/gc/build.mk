# SPDX-License-Identifier: MIT
# The collector is a layer of the library, and libkarena-gc.so gives it libgc's names.

LIBGC_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard user/gc/libgc/*.c))

SHARED_LIBRARIES += karena-gc
all: $(BUILD)/libkarena-gc.so $(BUILD)/karena-gc.pc

$(LIBGC_OBJECTS): $(BUILD)/%.o: %.c user/build.mk
	@mkdir -p $(@D)
	$(COMPILE_C) $(LIB_CFLAGS) -c -o $@ $<

# --filter: the loader puts libkarena just ahead of this library. So a program that links or
# preloads this one alone has karena's malloc too, and there is one heap however both are loaded.
$(BUILD)/libkarena-gc.so: $(LIBGC_OBJECTS) $(addprefix $(BUILD)/user/base/,lock.o report.o) \
		user/libkarena.map | $(BUILD)/libkarena.so
	$(CC) $(CFLAGS) $(LIB_LDFLAGS) -Wl,-rpath,'$$ORIGIN' \
		-Wl,-soname,$(@F).$(SOVERSION),--filter=libkarena.so.$(SOVERSION),--version-script=user/libkarena.map \
		$(LDFLAGS) -o $@ $(filter %.o,$^)
	ln -sf $(@F) $@.$(SOVERSION)
