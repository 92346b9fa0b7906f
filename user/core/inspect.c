// SPDX-License-Identifier: MIT
#include "core/inspect.h"

#include <errno.h>

#include "arena/decay.h"
#include "arena/device.h"

#define STRINGIFY(text) #text
#define EXPAND_AND_STRINGIFY(macro) STRINGIFY(macro)

__attribute__((used)) struct inspect_block inspect_block;
int64_t (*set_sample_interval)(size_t bytes);

/* clang-format off */
__asm__(".pushsection .note.karena, \"a\", %note\n"
	".balign 4\n"
	".long 2f - 1f, 4, " EXPAND_AND_STRINGIFY(INSPECT_VERSION) "\n"
	"1: .asciz \"" INSPECT_NOTE_NAME "\"\n"
	"2: .balign 4\n"
	".long inspect_block - .\n"
	".popsection");
/* clang-format on */

void inspect_init(void)
{
	inspect_block.control_block = (uintptr_t)&control_block;
	inspect_block.is_due = (uintptr_t)&decay_trigger.is_due;
	inspect_block.is_on_device = device.doorbell != NULL;
	store_release(&inspect_block.self, (uintptr_t)&inspect_block);
}

static int64_t set_delay(u32 ms)
{
	u32 old_ms = options.delay_ms;

	options.delay_ms = ms;
	decay_init();
	return old_ms;
}

int64_t setting_apply(enum setting setting, u64 value)
{
	size_t old_bytes = setting == SETTING_LIMIT ? options.limit_bytes : options.cache_bytes;
	int error = 0;

	decay_request();
	if (setting == SETTING_SAMPLE)
		return set_sample_interval ? set_sample_interval(value) : -ENOTSUP;
	if (setting == SETTING_DELAY)
		return set_delay(value);
	if (setting == SETTING_LIMIT)
		error = pages_set_limit(value);
	else
		options.cache_bytes = value;
	return error ? error : (int64_t)old_bytes;
}

void inspect_serve_requests(int64_t (*serve)(size_t kind, u64 value))
{
	for (size_t kind = 0; kind < REQUEST_COUNT; kind++) {
		struct inspect_request *request = &inspect_block.requests[kind];
		u8 taken = load_acquire(&request->taken), posted = load_acquire(&request->posted);

		if (likely(posted == taken) || !try_cmpxchg(&request->taken, &taken, posted))
			continue;
		store_relaxed(&request->result, serve(kind, load_relaxed(&request->value)));
		store_release(&request->done, posted);
	}
}
