#!/bin/bash
# SPDX-License-Identifier: MIT
# The benchmark can be believed: its loads agree across allocators, and its driver notices when not.
# shellcheck source=selftests/lib/tap.sh
source "$(dirname "$0")/../lib/tap.sh"

TOOLS=$BUILD/selftests/bench
unset PEERS KARENA_OPTIONS

# Runs the driver on the real programs, with its results in the test's own directory.
bench() {
	[[ -e selftests ]] || ln -s "$BUILD/selftests" "$BUILD/libkarena.so" .
	capture env BUILD="$PWD" "$SOURCE/selftests/bench/run" --rounds 1 "$@"
}

reported() {
	sed -n "s/^@$1 //p" <<<"$err"
}

test_each_kind_of_load_agrees_with_glibc() {
	local load
	for load in batch-1k small-64k large-1m refill-200k tree-1k list-5k table-100k grow-1m \
		calloc-full aligned-4k cxx-{objects,map,messages} phases-64k queue-1k \
		short-threads-5k threads-64 fork-32m interpreter json-dom string-builder btree \
		lru-cache image-pipeline task-pool graph matrix-blocks server; do
		capture "$TOOLS/loads" "$load" 2
		expect_match '^[0-9a-f]{16}$' "$out"
		expect_equal "$out" "$(LD_PRELOAD=$BUILD/libkarena.so "$TOOLS/loads" "$load" 2 2>.err)"
	done
}

test_every_call_is_timed() {
	capture "$TOOLS/loads-timed" tree-1k 1
	expect_equal $((2 * 200 * 1000)) "$(reported calls)"
}

test_peak_is_the_commands_own() {
	local ballast
	printf -v ballast '%*s' $((64 << 20)) ''
	capture "$TOOLS/measure" "$TOOLS/tiny"
	(($(reported peak_bytes) < ${#ballast} / 8)) || fail "$err"
}

test_reuse_runs_karena_alone() {
	bench --allocators glibc,karena --loads cxx-map
	expect_match 'workloads: geometric mean time +0\.5 +[0-9.]+ +[a-z]+ +glibc' "$out"
	sed -i 's/"time_ns": [0-9.]*/"time_ns": 777e9/g' bench/results.json
	bench --allocators glibc,karena --loads cxx-map --reuse
	expect_match 'cxx-map +1.00 +[0-9.]+ +777000' "$out"
	expect_equal 1 "$(grep -o 777000000000 bench/results.json | wc -l)"
}

test_different_results_are_refused() {
	bench --allocators glibc --loads cxx-map
	sed -i 's/"checksum": "/&0/' bench/results.json
	bench --allocators glibc,karena --loads cxx-map --reuse
	expect_equal 1 "$status"
	expect_match 'the results of cxx-map 30% differ' "$err"
}

test_peer_that_replaces_nothing_is_refused() {
	PEERS=hollow=$TOOLS/empty.so bench --allocators hollow --loads cxx-map
	expect_equal 1 "$status"
	expect_match 'hollow: malloc came from .*libc\.so' "$err"
}

test_held_out_workloads_run_only_in_their_section() {
	bench --allocators glibc --loads lsm-tree
	expect_equal 1 "$status"
	expect_match 'no case was selected' "$err"
	bench held-out --allocators glibc --loads table-5k
	expect_equal 1 "$status"
}

# expect_same_checksum TOOL ARG...
expect_same_checksum() {
	capture "$TOOLS/$1" "${@:2}"
	expect_match '^[0-9a-f]{16}$' "$out"
	expect_equal "$out" "$(LD_PRELOAD=$BUILD/libkarena.so "$TOOLS/$1" "${@:2}" 2>.err)"
}

test_each_held_out_workload_agrees_with_glibc() {
	local names name
	mapfile -t names < <("$TOOLS/loads" --list | sed -n 's/ held-out.*//p')
	expect_equal 10 ${#names[@]}
	for name in "${names[@]}"; do
		expect_same_checksum loads "$name" 3
	done
}

# set_saved_values SECTION ALLOCATOR KEY VALUE...: one value for each case, in the order of the run.
set_saved_values() {
	/usr/bin/python3 - "$@" <<-'END'
		import json, pathlib, sys
		section, allocator, key, *values = sys.argv[1:]
		path = pathlib.Path("bench/results.json")
		results = json.loads(path.read_text())
		for case, value in zip(results[section].values(), values, strict=True):
		    case[allocator][0]["values"][key] = float(value)
		path.write_text(json.dumps(results))
	END
}

test_each_sweep_parameter_agrees_with_glibc() {
	local parameters
	for parameters in write={all,sparse,byte,none} call={calloc,aligned} buffer=1K \
		order={lifo,random,churn,survivors} 'order=survivors drift=4' \
		'realloc='{step,interleave,double}' step=1000' 'realloc='{shrink,bounce}' upper=200K' \
		'threads=4 free='{self,neighbour,consumer} sleepers=3; do
		# shellcheck disable=SC2086 # split into words on purpose
		expect_same_checksum sweep size=1-128K live=1M rounds=3 $parameters
	done
}

test_sweep_writes_only_what_the_density_selects() {
	local density min_mib max_mib peak_mib
	while read -r density min_mib max_mib; do
		capture "$TOOLS/measure" "$TOOLS/sweep" size=1M live=64M write="$density"
		peak_mib=$(($(reported peak_bytes) >> 20))
		((peak_mib >= min_mib && peak_mib <= max_mib)) || fail "$density: $peak_mib MiB"
	done <<<$'all 63 70\nsparse 7 14\nbyte 0 6'
}

test_sweep_rejects_invalid_parameters() {
	local parameters
	for parameters in size size=0 size=-1 size=8G size=16-100 live=1X colour=red order=any \
		align=24 realloc=shrink free=consumer 'threads=2 free=neighbour order=churn'; do
		# shellcheck disable=SC2086 # split into words on purpose
		capture "$TOOLS/sweep" $parameters
		expect_equal "2 $parameters" "$status $parameters"
	done
}

test_sweep_has_points_on_both_sides_of_each_threshold() {
	cat >tuning.h <<-'END'
		#define SMALL_BYTES 256
		#define CACHE_BYTES (2 * MIB) /* a comment */
		#define ARENA_BYTES (4 * GIB)
		#define BIN_SLOTS 64
		#define DERIVED_BYTES (CACHE_BYTES / 2)
		#define DELAY_MS 1000
	END
	PYTHONPATH=$SOURCE/selftests/bench capture /usr/bin/python3 -B - <<-'END'
		import pathlib
		from driver import points, thresholds
		assert len(set(points.list_points(thresholds.Thresholds()))) >= 200
		for point in points.list_points(thresholds.read_thresholds([pathlib.Path("tuning.h")])):
		    print(point.group, *point.get_arguments(), end=";")
	END
	expect_equal 0 "$status"
	local expected
	for expected in 'SMALL_BYTES size='{255,257}' ' 'CACHE_BYTES size='{2097151,2097153}' ' \
		'CACHE_BYTES size=4000 live='{1920K,2176K} 'BIN_SLOTS size=48 blocks='{63,65}; do
		expect_match ";$expected" "$out"
	done
	[[ ! $out =~ ARENA_BYTES|DELAY_MS ]] || fail "points for a constant that is no threshold"
	expect_match 'cannot evaluate DERIVED_BYTES' "$err"
}

test_sweep_lists_failing_points_worst_first() {
	echo '#define BIN_SLOTS 64' >tuning.h
	local arguments=(sweep --allocators 'glibc,jemalloc,karena' --tuning tuning.h)
	arguments+=(--loads 'BIN_SLOTS*blocks=63')
	bench "${arguments[@]}"
	# The limit is 1.25 x 16 + 4 = 24 MiB at each of the three points.
	set_saved_values sweep glibc peak_bytes $((16 << 20)) $((8 << 20)) $((16 << 20))
	set_saved_values sweep jemalloc peak_bytes $((8 << 20)) $((16 << 20)) $((8 << 20))
	set_saved_values sweep karena peak_bytes $((30 << 20)) $((24 << 20)) $((48 << 20))
	bench "${arguments[@]}" --saved
	expect_match 'at 2 of 3 points.*2\.00 .*/sweep size=200000 .*1\.25 .*/sweep size=48 ' "$out"
	expect_match '\+ 4 MiB +1 +2\.00 +no +thresholds; 2 of 3 over' "$out"
	set_saved_values sweep glibc time_ns 10e6 40e6 10e6
	set_saved_values sweep jemalloc time_ns 20e6 20e6 20e6
	set_saved_values sweep karena time_ns 15e6 32e6 5e6
	bench "${arguments[@]}" --saved
	expect_match 'fastest peer on it +1\.5 +1\.60 +no +thresholds; 1 of 3 over' "$out"
}

test_sweep_omits_a_further_peer_that_fails() {
	echo '#define BIN_SLOTS 64' >tuning.h
	mkdir bench
	echo '{"size=48 blocks=63": 2}' >bench/sweep-rounds.json
	echo 'void _exit(int); void *malloc(unsigned long bytes) { _exit(3); }' >failing.c
	echo '[[gnu::constructor]] static void allocate() { malloc(1); }' >>failing.c
	cc -shared -fPIC -fno-builtin -o failing.so failing.c
	PEERS=failing=$PWD/failing.so bench sweep --allocators glibc,failing,karena \
		--tuning tuning.h --loads 'BIN_SLOTS*size=48*blocks=63'
	expect_equal '0 ' "$status $err"
	expect_match 'ratio +glibc +failing +karena +command.[ 0-9.]+ - ' "$out"
}

test_measure_kills_a_command_at_its_timeout() {
	capture "$TOOLS/measure" -t 1 sleep infinity
	expect_equal $((128 + 9)) "$status"
}

test_sweep_refuses_a_tuning_file_without_thresholds() {
	bench sweep --allocators glibc --tuning /dev/null
	expect_equal 1 "$status"
	expect_match 'defines no' "$err"
}

test_each_pause_scenario_agrees_with_glibc() {
	local scenario
	for scenario in growth drop-half teardown shuffled remote; do
		expect_same_checksum pause "$scenario" 1024 4 5
	done
}

test_pause_times_only_calls_on_small_blocks() {
	capture "$TOOLS/pause" remote 1024 4 0
	expect_equal $((2 * 4096)) "$(reported calls)"
	capture "$TOOLS/pause" growth $((1 << 20)) 4 0
	expect_equal '0 0' "$(reported calls) $(reported longest_ns)"
}

test_pause_is_compared_with_its_target() {
	bench pause --allocators karena --loads 'growth-*'
	set_saved_values pause karena longest_ns 3e6
	bench pause --allocators karena --loads 'growth-*' --saved
	expect_match 'ms of CPU time +2 +3\.00 +no +growth-1k' "$out"
}

test_footprint_samples_idle_memory_after_the_work() {
	PYTHONPATH=$SOURCE/selftests/bench capture /usr/bin/python3 -B - "$TOOLS" <<-'END'
		import pathlib, sys
		from driver import MIB, BenchError, allocators, process
		from driver.sections import footprint
		footprint.IDLE_S = 0.2
		def run_python(source):
		    tools = process.Tools(pathlib.Path(sys.argv[1]))
		    return footprint.run_program(tools, allocators.GLIBC, ["python3", "-uc", source])
		values = run_python(
		    "live = b'x' * (32 << 20); b'x' * (64 << 20); print(1); open(0).read()").values
		assert 32 * MIB < values["idle_bytes"] < 56 * MIB, values
		assert values["peak_bytes"] > 96 * MIB, values
		assert 0 < values["cpu_ns"] < values["time_ns"] - 0.1e9, values
		for source in "exit('no input')", "print(1)", "print(1); open(0).read(); exit(3)":
		    try:
		        run_python(source)
		    except BenchError as error:
		        print(error)
	END
	expect_equal '0 ' "$status $err"
	expect_match 'printed no result.no input.*exited before the end of the idle.*status 3' "$out"
}

test_footprint_counts_shared_pages_once() {
	PYTHONPATH=$SOURCE/selftests/bench capture /usr/bin/python3 -B - "$TOOLS" <<-'END'
		import sys
		from driver import MIB, memory, process
		source = """import os
		shared = b'x' * (32 << 20); os.fork(); os.fork(); private = b'x' * (16 << 20)
		os.write(1, b'ready\\n'); open(0).read()"""
		with process.spawn([f"{sys.argv[1]}/measure", "python3", "-c", source]) as child:
		    for _ in range(4):
		        child.stdout.readline()
		    with memory.sample_pss(child.pid) as values:
		        pass
		for key in "mean_bytes", "peak_bytes":
		    assert 96 * MIB < values[key] < 128 * MIB, values
	END
	expect_equal '0 ' "$status $err"
}

test_footprint_targets_exclude_the_background_thread() {
	mkdir bench
	/usr/bin/python3 - >bench/results.json <<-'END'
		import json
		def make_case(*sizes_mib):
		    names = "glibc", "jemalloc", "jemalloc-bg", "karena"
		    keys = "idle_bytes", "mean_bytes", "peak_bytes", "cpu_ns"
		    return {name: [{"values": dict.fromkeys(keys, size_mib << 20)}]
		            for name, size_mib in zip(names, sizes_mib)}
		cases = {"java": make_case(10, 20, 1, 16), "node": make_case(250, 80, 1, 16)}
		print(json.dumps({"footprint": cases}))
	END
	bench footprint --allocators glibc,jemalloc,karena --loads java,node --saved
	expect_match 'geometric mean +50\.0 +40\.0 +1\.00 +16\.0' "$out"
	expect_match 'idle memory +0\.33 +0\.40 +no +jemalloc' "$out"
	expect_match 'mean memory +0\.5 +0\.40 +yes +jemalloc' "$out"
	expect_match 'peak memory +0\.9 +0\.40 +yes +jemalloc' "$out"
	expect_match 'idle memory less 4 MiB, against glibc +1\.1 +1\.20 +no +java; 1 of 2' "$out"
}

test_scaling_counts_each_event() {
	local malloc_count=$((4 * 10 * 256 / 2)) pattern
	for pattern in churn queue; do
		capture env LD_PRELOAD="$TOOLS/mock-counted.so" "$TOOLS/scaling" $pattern 4 1 10
		expect_equal $((2 * malloc_count)) "$(reported calls)"
		expect_equal $malloc_count "$(reported lock_acquisitions)"
		expect_equal $((3 * malloc_count)) "$(reported atomics)"
		expect_equal $malloc_count "$(reported mmap_write_locks)"
		# Only the common counter is shared, and its line changes threads in each round.
		(($(reported shared_atomics) >= 10 && $(reported shared_atomics) <= malloc_count)) ||
			fail "$err"
	done
}

test_scaling_hooks_match_the_library() {
	local key
	capture env LD_PRELOAD="$TOOLS/libkarena-counted.so" "$TOOLS/scaling" queue 4 8 8
	expect_equal 0 "$status"
	for key in lock_acquisitions atomics mmap_write_locks cpu_count_queries; do
		expect_match '^[1-9]' "$(reported "warm_up_$key")"
	done
}

test_scaling_rejects_invalid_arguments() {
	local arguments
	for arguments in churn 'stack 2 1 1' 'queue 3 1 1' 'churn 513 1 1' 'churn 2 0 1' 'churn 2 1 x'; do
		# shellcheck disable=SC2086 # split into words on purpose
		capture "$TOOLS/scaling" $arguments
		expect_equal "2 $arguments" "$status $arguments"
	done
}

# Saves samples in which karena takes half of glibc's time in each held-out workload.
save_synthetic_samples() {
	mkdir -p bench docs
	/usr/bin/python3 - "$TOOLS" >bench/results.json <<-'END'
		import json, subprocess, sys
		def make_runs(*times_ms):
		    memory = {"peak_bytes": 1 << 20, "mean_bytes": 1 << 20}
		    return [{"values": memory | {"time_ns": ms * 1e6}, "setup_id": "a"} for ms in times_ms]
		def make_counts(lock_count):
		    others = "atomics", "shared_atomics", "mmap_write_locks", "warm_up_mmap"
		    values = dict.fromkeys(others, 0) | {"lock_acquisitions": lock_count}
		    return {"karena": [{"values": values, "setup_id": "b"}]}
		lines = subprocess.check_output([sys.argv[1] + "/loads", "--list"], text=True).splitlines()
		case = {"glibc": make_runs(100, 100, 100), "karena": make_runs(90, 50, 70)}
		print(json.dumps({
		    "setups": {"a": {"compiler": "GCC 16.1"}, "b": {"compiler": "GCC 16.2"}},
		    "held-out": {line.split()[0] + " 100%": case for line in lines if "held-out" in line},
		    "scaling": {f"{pattern}-{threads}": make_counts(100 + threads * (pattern == "queue"))
		                for pattern in ("churn", "queue") for threads in (2, 64, 512)},
		}))
	END
}

test_report_is_written_from_saved_samples_alone() {
	save_synthetic_samples
	cp bench/results.json before.json
	bench report --allocators glibc,karena --docs docs
	expect_equal 0 "$status"
	cmp before.json bench/results.json
	expect_match 'loads is left out: batch-16 30% has no samples of glibc, karena' "$err"
	expect_equal 'held-out.svg results.md' "$(cd docs && echo *)"
	local page expected
	page=$(<docs/results.md)
	for expected in '| compiler | GCC 16.1 (held-out); GCC 16.2 (scaling) |' \
		'| rounds | 3 (held-out); 1 (scaling) |' '](held-out.svg)' \
		'| held-out workloads: geometric mean time | 0.5 | 0.50 | yes | glibc |' \
		'| lock acquisitions, against 2 threads | 1 | 6.00 | no | queue-512; 2 of 4 over |' \
		'| mmap write locks, against 2 threads | 1 | 0.00 | yes |' \
		'| real programs: geometric mean time | 0.95 | - | - | not measured |' \
		$'## Real programs\n\nNot measured'; do
		[[ $page == *"$expected"* ]] || fail "no '$expected' in: $page"
	done
	# No section has samples of this build.
	bench report --allocators glibc,karena,old --also old=libkarena.so --docs docs --median
	expect_match 'held-out workloads: geometric mean time . 0\.5 . 0\.70' "$(<docs/results.md)"
}

test_report_needs_a_complete_section() {
	mkdir docs
	bench --allocators glibc --loads cxx-map --percent 1
	bench report --allocators glibc --docs docs --percent 1
	expect_match 'no complete section' "$err"
	expect_equal '1 ' "$status $(ls docs)"
}

test_samples_record_their_setup() {
	mkdir docs
	KARENA_OPTIONS=backend=mmap bench startup report --allocators glibc,karena --docs docs
	expect_equal 0 "$status"
	local expected
	for expected in "glibc . $(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2) " 'karena . [0-9]' \
		'compiler . [^|]*(GCC|clang)' 'backend . .mmap' 'options . .KARENA_OPTIONS=backend=mmap' \
		'cores . [0-9]+ of' 'kernel . Linux' 'huge pages . .enabled' 'emulation' 'rounds . 5 '; do
		expect_match "$expected" "$(<docs/results.md)"
	done
}

test_quick_keeps_its_samples_apart() {
	bench quick loads --allocators glibc,karena --loads cxx-map
	expect_equal 0 "$status"
	expect_equal bench/quick/results.json "$(find bench -name results.json)"
	bench quick report --docs .
	expect_equal 2 "$status"
	expect_match 'report cannot be combined with quick' "$err"
}

test_concurrent_drivers_keep_all_samples() {
	PYTHONPATH=$SOURCE/selftests/bench capture /usr/bin/python3 -B - <<-'END'
		import os, pathlib
		from driver import process, store
		path = pathlib.Path("results.json")
		saved = store.Store(path)
		child_pid = os.fork()
		for index in range(50):
		    saved.save_samples(str(child_pid), str(index), {"glibc": [process.Sample({"ns": 1})]})
		if child_pid:
		    os.wait()
		    print(len(store.Store(path).cases))
	END
	expect_equal '100 ' "$out $err"
}

tap_main "$@"
