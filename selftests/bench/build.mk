# SPDX-License-Identifier: MIT
# `make bench` compares karena with other allocators; docs/benchmarks.md has the method.

BENCH := $(BUILD)/selftests/bench
# The peers and checkers, the programs that run on them, and what counts their work. Redis and
# PostgreSQL run as private instances: the services that their packages install are never used.
BENCH_PACKAGES := libjemalloc2 libtcmalloc-minimal4 libmimalloc-dev libgc-dev libasan8 \
	g++ python3 perl lua5.4 sqlite3 z3 redis-server strace ruby default-jdk-headless postgresql \
	guile-3.0 ecl nix-bin linux-perf
# The compiler may not pair up and drop the calls that are being measured.
BENCH_FLAGS := -pthread $(addprefix -fno-builtin-,malloc calloc realloc free posix_memalign)
BENCH_RUN = BUILD='$(BUILD)' PEERS='$(PEERS)' selftests/bench/run

list_bench_loads = $(patsubst selftests/bench/loads/%,%,\
	$(basename $(wildcard $(addprefix selftests/bench/loads/$1/,*.c *.cc))))
BENCH_LOADS := blocks linked threads cxx main $(call list_bench_loads,models)
BENCH_HELD_OUT := $(call list_bench_loads,held_out)
BENCH_TESTED_PROGRAMS := $(addprefix $(BENCH)/,loads loads-timed measure pause repeat scaling sweep \
	tiny version verifier.so floor.so empty.so libkarena-counted.so mock-counted.so)
BENCH_HEAP_PROGRAMS := $(addprefix $(BENCH)/,requests scratch worst)
BENCH_PROGRAMS := $(BENCH_TESTED_PROGRAMS) $(BENCH_HEAP_PROGRAMS) \
	$(addprefix $(BENCH)/,collected collection_timer.so compile.ii idle mtrace.so pairs)

WHERE_bench := native
PACKAGES_bench := python3 libjemalloc2
TEST_PROGRAMS += $(BENCH_TESTED_PROGRAMS)

.PHONY: bench bench-setup bench-programs memory-plot
bench: bench-setup
	$(BENCH_RUN) $(or $(BENCH_ARGS),default report)

memory-plot: bench-setup
	$(BENCH_RUN) plot
	cp $(BUILD)/bench/memory-over-time.svg docs/

bench-setup:
	@$(NEED) $(BENCH_PACKAGES)
	@$(MAKE) -s $(JOBS_FLAG) bench-programs

bench-programs: all $(BENCH_PROGRAMS)

$(BENCH_HEAP_PROGRAMS): $(BUILD)/libkarena-heap.so
$(BENCH_HEAP_PROGRAMS): private BENCH_LDLIBS += -L$(BUILD) -lkarena-heap -Wl,-rpath,'$$ORIGIN/../..'
$(BENCH)/requests: private BENCH_LDLIBS += -lmimalloc
$(BENCH)/sweep: $(BENCH)/sweep_point.o
$(BENCH)/sweep: private BENCH_LDLIBS += $(BENCH)/sweep_point.o -lm
$(BENCH)/collected: private BENCH_LDLIBS += -lgc

$(BENCH)/loads: $(BENCH_LOADS:%=$(BENCH)/plain/%.o)
$(BENCH)/loads-timed: $(BENCH_LOADS:%=$(BENCH)/timed/%.o) $(BENCH)/timed/latency.o
# The calls of the held-out workloads are never timed, so both programs share their objects.
$(BENCH)/loads $(BENCH)/loads-timed: $(BENCH_HELD_OUT:%=$(BENCH)/plain/%.o)
	$(CXX) $(LDFLAGS) -pthread -o $@ $^

define bench_objects
$(BENCH)/$1/%.o: selftests/bench/loads/%.c
	@mkdir -p $$(@D)
	$$(COMPILE_C) $(BENCH_FLAGS) $2 -c -o $$@ $$<

$(BENCH)/$1/%.o: selftests/bench/loads/%.cc
	@mkdir -p $$(@D)
	$$(COMPILE_CXX) $(BENCH_FLAGS) $2 -fsized-deallocation -c -o $$@ $$<
endef
$(eval $(call bench_objects,plain,))
$(eval $(call bench_objects,timed,-DTIME_CALLS=1))

$(BENCH)/%: selftests/bench/tools/%.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(BENCH_FLAGS) $(LDFLAGS) -o $@ $< $(BENCH_LDLIBS)

$(BENCH)/%.o: selftests/bench/tools/%.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(BENCH_FLAGS) -c -o $@ $<

$(BENCH)/%.so: selftests/bench/tools/%.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(BENCH_FLAGS) $(LDFLAGS) -fPIC -shared -o $@ $<

# The library with its atomics, locks and system calls routed to hooks that `scaling` exports. The
# layers that malloc does not call by default keep their ordinary objects. Optimization does not
# change the counts, so the rest is compiled for a short build.
UNCOUNTED_OBJECTS = $(call objects_of,heap mark gc debug)
COUNTED_OBJECTS = $(patsubst $(BUILD)/%,$(BENCH)/counted/%,\
	$(filter-out $(UNCOUNTED_OBJECTS),$(LIB_OBJECTS)))
COUNTED_CALLS := syscall mmap munmap mremap mprotect madvise mlock munlock brk sbrk \
	pthread_mutex_lock pthread_mutex_trylock

$(BENCH)/counted/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(LIB_CFLAGS) -O1 -g0 -w -include selftests/bench/scaling/instrument.h -c -o $@ $<

$(BENCH)/libkarena-counted.so: $(COUNTED_OBJECTS) $(UNCOUNTED_OBJECTS)
$(BENCH)/mock-counted.so: $(BENCH)/counted/selftests/bench/scaling/mock_allocator.o
$(BENCH)/libkarena-counted.so $(BENCH)/mock-counted.so:
	$(CC) $(LIB_LDFLAGS) -Wl,-z,undefs,-z,initfirst $(COUNTED_CALLS:%=-Wl,--wrap=%) $(LDFLAGS) \
		-o $@ $^

$(BENCH)/scaling: $(addprefix selftests/bench/,scaling/main.c scaling/counters.c \
		scaling/counters.h loads/block.h)
	@mkdir -p $(@D)
	$(COMPILE_C) $(BENCH_FLAGS) $(LDFLAGS) -rdynamic -o $@ $(filter %.c,$^)

# The input of the compiler that is measured: Debian's, which cannot read another release's headers.
$(BENCH)/compile.ii: selftests/bench/loads/cxx.cc
	@mkdir -p $(@D)
	/usr/bin/g++ -std=gnu++17 -E -o $@ $<
