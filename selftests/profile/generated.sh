# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Generated profiles, for the tests of `karena report`. helpers/make_profile.c has the syntax.

# shellcheck source=selftests/profile/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

MIB=$((1 << 20))
INTERVAL=$((128 << 10))

# make_profile LINE...
make_profile() {
	printf '%s\n' "$@" | "$BUILD/selftests/profile/helpers/make_profile"
}

# make_live_profile LINE...: another tool's profile, whose samples have live blocks and bytes.
make_live_profile() {
	make_profile 'type;inuse_objects;count' 'type;inuse_space;bytes' "$@"
}

# make_karena_profile LINE...: its samples come from format_sample.
make_karena_profile() {
	make_profile 'type;'{alloc,inuse,peak}_{objects\;count,space\;bytes} 'type;pinned_space;bytes' \
		'type;inuse_samples;count' "period;$INTERVAL" "$@" 'comment;#karena-profile 1' | gzip -1
}

# format_sample BLOCK_BYTES ALLOCATED_MIB LIVE_MIB PINNED_MIB FRAMES
format_sample() {
	local allocated=$(($2 * MIB)) live=$(($3 * MIB))
	local live_values="$((live / $1)) $live" weight=$(($1 > INTERVAL ? $1 : INTERVAL))
	echo "sample;$1;$((allocated / $1)) $allocated $live_values $live_values $(($4 * MIB)) $((live / weight));$5"
}

# Writes "old" and "new": one service a minute apart. The cache's change is sampling noise, and
# it moves between two lines of main. audit_log leaks, and new_session pins the most.
make_service_profiles() {
	local process='comment;#process 7 service' fill='xmalloc@util.c:3'
	make_karena_profile "$process" 'time;1000000;3000' \
		"$(format_sample 2048 400 380 1 "$fill;cache_put@s.c:9;main@s.c:15")" \
		"$(format_sample 256 6 6 90 "$fill;new_session@s.c:10;main@s.c:16")" \
		"$(format_sample 256 30 30 0 "$fill;warm_up@s.c:11;main@s.c:16")" \
		"$(format_sample 128 1 1 0 "$fill;audit_log@s.c:12;main@s.c:18")" >old
	make_karena_profile "$process" 'time;1000002;63000' \
		"comment;#timeline 16000 $((417 * MIB)) $((400 * MIB)) $((402 * MIB)) $((405 * MIB))" \
		"comment;#rss 32000 $((520 * MIB)) 0" \
		"$(format_sample 2048 400 0 0 "$fill;cache_put@s.c:9;main@s.c:15")" \
		"$(format_sample 2048 9000 392 2 "$fill;cache_put@s.c:9;main@s.c:18")" \
		"$(format_sample 256 6 6 90 "$fill;new_session@s.c:10;main@s.c:16")" \
		"$(format_sample 256 30 0 0 "$fill;warm_up@s.c:11;main@s.c:16")" \
		"$(format_sample 128 8 8 8 "$fill;audit_log@s.c:12;main@s.c:18")" >new
}

# query_report FILTER ARGUMENT...: the results of a jq filter on the JSON report, on one line.
query_report() {
	"$KARENA" report --json "${@:2}" | jq -r "[$1] | map(tostring) | join(\" \")"
}
