# SPDX-License-Identifier: MIT
# libkarena, and libkarena-heap: its explicit heaps alone, which leave the process's malloc as it is.

SOVERSION := 0
# What `make install` installs.
SHARED_LIBRARIES := karena karena-heap
STATIC_LIBRARIES := karena karena-heap
DEBUG_LAYERS := $(addprefix debug/,runtime backtrace finding check leak profile trace) debug
LIB_LAYERS := base arena core reclaimer heap mark gc $(DEBUG_LAYERS) libc
objects_of = $(patsubst %.c,$(BUILD)/%.o,$(foreach layer,$(1),$(wildcard user/$(layer)/*.c)))
LIB_OBJECTS = $(call objects_of,$(LIB_LAYERS))
HEAP_OBJECTS = $(call objects_of,base arena core reclaimer heap)

# The compiler must not turn this code into calls to itself, nor bind one C++ operator to another.
LIB_CFLAGS := -fPIC -fvisibility=hidden -fno-plt -fno-strict-aliasing -fsemantic-interposition \
	-fno-builtin-malloc -fno-builtin-calloc -fno-builtin-free
# A failed operator new throws through the library.
LIB_CFLAGS += -fasynchronous-unwind-tables
# A slot that is stored as a vector and loaded as words, or the reverse, stalls the common paths.
LIB_CFLAGS += -fno-tree-slp-vectorize
# Each fast path then spans the fewest cache lines.
$(BUILD)/user/libc/malloc.o $(BUILD)/user/libc/new.o: LIB_CFLAGS += -falign-functions=64
# nodelete: threads hold caches, and destructors, after dlclose.
LIB_LDFLAGS := -shared -Wl,-z,now,-z,relro,-z,defs,-z,nodelete
# Fewer mappings and fewer pages to touch at start-up; see SPARSE in base/util.h.
LIB_LDFLAGS += -Wl,--sort-section=name,-z,noseparate-code

all: $(foreach name,karena karena-heap,$(BUILD)/lib$(name).so $(BUILD)/lib$(name).a $(BUILD)/$(name).pc)

$(LIB_OBJECTS) $(call objects_of,heap/archive): $(BUILD)/%.o: %.c user/build.mk
	@mkdir -p $(@D)
	$(COMPILE_C) $(LIB_CFLAGS) $(LIB_SANITIZE) -c -o $@ $<

# initfirst: see core/init.c.
$(BUILD)/libkarena.so: LIB_LDFLAGS += -Wl,-z,initfirst
$(BUILD)/libkarena.so: $(LIB_OBJECTS)
$(BUILD)/libkarena-heap.so: $(HEAP_OBJECTS)
$(BUILD)/libkarena.so $(BUILD)/libkarena-heap.so: user/libkarena.map
	$(CC) $(CFLAGS) $(LIB_LDFLAGS) -Wl,-soname,$(@F).$(SOVERSION),--version-script=user/libkarena.map \
		$(LDFLAGS) -o $@ $(filter %.o,$^)
	ln -sf $(@F) $@.$(SOVERSION)

# One object with its inner names made local: a program gets all of the library or none.
OBJCOPY ?= objcopy
$(BUILD)/libkarena.a: $(filter-out %/libc/new.o %/libc/cxx_runtime.o %/libc/threads.o,$(LIB_OBJECTS))
$(BUILD)/libkarena-heap.a: $(HEAP_OBJECTS) $(call objects_of,heap/archive)
$(BUILD)/libkarena.a $(BUILD)/libkarena-heap.a: $(BUILD)/lib%.a:
	$(CC) -r -nostdlib -o $(BUILD)/user/$*.o $^
	$(OBJCOPY) --localize-hidden $(BUILD)/user/$*.o
	rm -f $@
	$(AR) rcs $@ $(BUILD)/user/$*.o

# For use from the build tree.
$(BUILD)/%.pc: user/%.pc.in include/karena/karena.h
	@mkdir -p $(@D)
	sed 's|@VERSION@|$(VERSION)|; s|@LIBDIR@|$(abspath $(BUILD))|; s|@INCLUDEDIR@|$(abspath include)|' $< >$@
