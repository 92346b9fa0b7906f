// SPDX-License-Identifier: MIT
/*
 * jemalloc's mallctl: names, MIBs, and the conventions for arguments and errors.
 *
 * A MIB has one element for each component of a name. For a numeric component that is its value.
 * For any other it is the id of the first control whose name has the same components up to there,
 * so the last element of a complete MIB is the id of its control.
 */
#include <karena/mallocx.h>
#include <string.h>

#include "base/system.h"
#include "core/init.h"
#include "libc/mallctl_controls.h"

#define MAX_MIB_LENGTH 7

union value {
	u8 byte;
	u32 word;
	u64 long_word;
};

static bool is_placeholder(char c)
{
	return c == ARENA_PLACEHOLDER || c == BIN_PLACEHOLDER;
}

/* Parses the @length bytes at @text as a decimal number that may replace @placeholder. */
static bool parse_index(const char *text, size_t length, char placeholder, size_t *index)
{
	*index = 0;
	for (size_t i = 0; i < length; i++) {
		if (text[i] < '0' || text[i] > '9' || *index > MALLCTL_ARENAS_ALL)
			return false;
		*index = *index * 10 + (text[i] - '0');
	}
	return control_index_is_valid(placeholder, *index);
}

/*
 * Finds the first control that shares @offset bytes of its name with control *@id, and whose next
 * component matches the @length bytes at @text. Updates *@id, and stores the MIB's *@element.
 */
static bool match_component(size_t *id, size_t offset, const char *text, size_t length,
			    size_t *element)
{
	for (size_t candidate = *id; length && candidate < control_count; candidate++) {
		const char *component = controls[candidate].name + offset;

		if (strncmp(controls[candidate].name, controls[*id].name, offset) != 0)
			continue;
		*element = candidate;
		if (is_placeholder(*component) ? parse_index(text, length, *component, element) :
						 !strncmp(component, text, length) &&
							 strcspn(component, ".") == length) {
			*id = candidate;
			return true;
		}
	}
	return false;
}

/* As in jemalloc, @name may be a prefix of a control's, and a short MIB gets a prefix of @name. */
static int parse_name(const char *name, size_t *mib, size_t *mib_length)
{
	for (size_t depth = 0, id = 0, offset = 0; depth < *mib_length; depth++) {
		size_t length = strcspn(name, ".");

		if (!match_component(&id, offset, name, length, &mib[depth]))
			return ENOENT;
		offset += strcspn(controls[id].name + offset, ".");
		if (!name[length])
			*mib_length = depth + 1;
		else if (!controls[id].name[offset])
			return ENOENT;
		name += length + 1;
		offset++;
	}
	return 0;
}

/* Fills the id and the indices of @request, if @mib is complete and valid. */
static bool decode_mib(const size_t *mib, size_t mib_length, struct control_request *request)
{
	const char *name;
	size_t offset = 0;

	if (!mib_length || mib[mib_length - 1] >= control_count)
		return false;
	request->id = mib[mib_length - 1];
	name = controls[request->id].name;
	for (size_t depth = 0; depth < mib_length; depth++) {
		char first = name[offset];

		offset += strcspn(name + offset, ".") + 1;
		if (!name[offset - 1] != (depth == mib_length - 1))
			return false;
		if (is_placeholder(first)) {
			if (!control_index_is_valid(first, mib[depth]))
				return false;
			*(first == ARENA_PLACEHOLDER ? &request->arena : &request->bin) =
				mib[depth];
		} else if (mib[depth] >= control_count ||
			   strncmp(controls[mib[depth]].name, name, offset) != 0) {
			return false;
		}
	}
	return true;
}

static u64 load_value(const void *source, size_t bytes)
{
	union value value;

	memcpy(&value, source, bytes);
	return bytes == sizeof(u8)  ? value.byte :
	       bytes == sizeof(u32) ? value.word :
				      value.long_word;
}

/* With a wrong *@size, jemalloc copies what fits, stores that size and returns EINVAL. */
static int store_value(void *destination, size_t *size, u64 number, size_t bytes)
{
	union value value = { .long_word = number };
	int error = *size == bytes ? 0 : EINVAL;

	if (bytes == sizeof(u8))
		value.byte = number;
	else if (bytes == sizeof(u32))
		value.word = number;
	*size = min_size(*size, bytes);
	memcpy(destination, &value, *size);
	return error;
}

static int run_mib(const size_t *mib, size_t mib_length, void *oldp, size_t *oldlenp,
		   const void *newp, size_t newlen)
{
	PRESERVE_ERRNO;
	struct control_request request = { 0 };
	const struct control *control;
	bool is_read = oldp && oldlenp, is_old_size_valid;
	int error;

	if (!decode_mib(mib, mib_length, &request))
		return ENOENT;
	control = &controls[request.id];
	if ((oldp || oldlenp) &&
	    (control->access == ACCESS_NONE || control->access == ACCESS_WRITE))
		return EPERM;
	if ((newp || newlen) && control->access != ACCESS_WRITE &&
	    control->access != ACCESS_READ_WRITE)
		return EPERM;
	if (newp && newlen != control->value_bytes)
		return EINVAL;
	is_old_size_valid = is_read && *oldlenp == control->value_bytes;
	if (control->access == ACCESS_CREATE && !is_old_size_valid) {
		if (oldlenp)
			*oldlenp = 0;
		return EINVAL;
	}
	/* A call that is going to return EINVAL changes nothing. */
	request.has_new_value = newp && (!is_read || is_old_size_valid);
	if (request.has_new_value)
		request.new_value = load_value(newp, newlen);
	heap_init();
	error = control_run(&request);
	if (error || !is_read)
		return error;
	return store_value(oldp, oldlenp, request.old_value, control->value_bytes);
}

EXPORT int mallctl(const char *name, void *oldp, size_t *oldlenp, void *newp, size_t newlen)
{
	size_t mib[MAX_MIB_LENGTH], mib_length = ARRAY_SIZE(mib);
	int error = parse_name(name, mib, &mib_length);

	return error ? error : run_mib(mib, mib_length, oldp, oldlenp, newp, newlen);
}

EXPORT int mallctlnametomib(const char *name, size_t *mibp, size_t *miblenp)
{
	return parse_name(name, mibp, miblenp);
}

EXPORT int mallctlbymib(const size_t *mib, size_t miblen, void *oldp, size_t *oldlenp, void *newp,
			size_t newlen)
{
	return run_mib(mib, miblen, oldp, oldlenp, newp, newlen);
}
