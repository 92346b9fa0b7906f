// SPDX-License-Identifier: MIT
/*
 * A binary search in .eh_frame_hdr finds the function's FDE. The instructions of its CIE and its
 * own then run up to the pc, tracking only the CFA, the return address and fp. See section 6.4 of
 * the DWARF standard, and the Linux Standard Base for the encodings. The tables are trusted, as
 * they are when an exception is thrown.
 */
#include "debug/backtrace/cfi.h"

#include <dwarf.h>
#include <string.h>

#if defined(__x86_64__)
#define DWARF_FP 6
#define DWARF_SP 7
#elif defined(__aarch64__)
#define DWARF_FP 29
#define DWARF_SP 31
#endif

#define MAX_REMEMBERED_ROWS 4
#define OPERAND_MASK 0x3f /* of the opcodes that include an operand */
#define ENCODING_FORMAT_MASK 0x0f
#define LEB128_BITS 7
#define LEB128_MORE 0x80
/* No frame that the unwinder follows has a rule of this base. */
#define CFI_UNSUPPORTED 4

/* The only layout that linkers emit: version 1, pcrel sdata4, udata4, datarel sdata4. */
#define HEADER_FORMAT 0x3b031b01
struct eh_frame_header {
	u32 format;
	s32 frames;
	u32 count;
	struct {
		s32 start, fde;
	} table[];
};

struct register_rule {
	int64_t offset;
	u8 base;
	bool is_indirect;
};

struct row {
	struct register_rule cfa, return_address, fp;
};

struct interpreter {
	const u8 *cursor;
	uintptr_t location;
	u64 code_factor, return_register;
	int64_t data_factor;
	u8 pointer_encoding;
	bool has_augmentation_data, is_signal_frame;
	struct row row, initial_row, remembered_rows[MAX_REMEMBERED_ROWS];
	size_t remembered_count;
};

/* Both architectures are little-endian. */
static u64 read_fixed(const u8 **cursor, size_t bytes)
{
	u64 value = 0;

	memcpy(&value, *cursor, bytes);
	*cursor += bytes;
	return value;
}

static u64 read_unsigned(const u8 **cursor)
{
	u64 value = 0;
	unsigned int shift = 0;

	do {
		value |= (u64)(**cursor & ~LEB128_MORE) << shift % 64;
		shift += LEB128_BITS;
	} while (*(*cursor)++ & LEB128_MORE);
	return value;
}

static int64_t read_signed(const u8 **cursor)
{
	const u8 *start = *cursor;
	u64 value = read_unsigned(cursor);
	size_t unused_bits = sub_sat(64, (*cursor - start) * LEB128_BITS);

	return (int64_t)(value << unused_bits) >> unused_bits;
}

/* Reads a number in the format of @encoding, without sign extension or relocation. */
static u64 read_encoded(const u8 **cursor, u8 encoding)
{
	switch (encoding & ENCODING_FORMAT_MASK & ~DW_EH_PE_signed) {
	case DW_EH_PE_uleb128:
		return read_unsigned(cursor);
	case DW_EH_PE_udata2:
		return read_fixed(cursor, sizeof(u16));
	case DW_EH_PE_udata4:
		return read_fixed(cursor, sizeof(u32));
	default:
		return read_fixed(cursor, sizeof(u64));
	}
}

static u8 get_base(u64 dwarf_register)
{
	return dwarf_register == DWARF_SP ? CFI_SP :
	       dwarf_register == DWARF_FP ? CFI_FP :
					    CFI_UNSUPPORTED;
}

/* Supports "register + offset" with an optional load, as in signal frames and realigned ones. */
static struct register_rule read_expression(const u8 **cursor)
{
	size_t bytes = read_unsigned(cursor);
	const u8 *operation = *cursor;
	struct register_rule rule = { .base = bytes > 1 ? get_base(*operation++ - DW_OP_breg0) :
							  CFI_UNSUPPORTED };

	*cursor += bytes;
	if (rule.base == CFI_UNSUPPORTED)
		return rule;
	rule.offset = read_signed(&operation);
	rule.is_indirect = operation < *cursor && *operation == DW_OP_deref;
	if (operation + rule.is_indirect != *cursor)
		rule.base = CFI_UNSUPPORTED;
	return rule;
}

static void set_rule(struct interpreter *state, u64 dwarf_register, struct register_rule rule)
{
	if (dwarf_register == state->return_register)
		state->row.return_address = rule;
	else if (dwarf_register == DWARF_FP)
		state->row.fp = rule;
}

static void set_offset(struct interpreter *state, u64 dwarf_register, int64_t factored_offset)
{
	set_rule(state, dwarf_register,
		 (struct register_rule){ factored_offset * state->data_factor, CFI_CFA, false });
}

static void restore_rule(struct interpreter *state, u64 dwarf_register)
{
	set_rule(state, dwarf_register,
		 dwarf_register == DWARF_FP ? state->initial_row.fp :
					      state->initial_row.return_address);
}

/* For the opcodes whose first operand is a register. Returns false for any other. */
static bool run_register_opcode(struct interpreter *state, u8 opcode)
{
	static const struct register_rule unsupported = { .base = CFI_UNSUPPORTED };
	const u8 **cursor = &state->cursor;
	u64 dwarf_register = read_unsigned(cursor);
	struct register_rule *cfa = &state->row.cfa;

	switch (opcode) {
	case DW_CFA_def_cfa:
		*cfa = (struct register_rule){ read_unsigned(cursor), get_base(dwarf_register),
					       false };
		return true;
	case DW_CFA_def_cfa_sf:
		*cfa = (struct register_rule){ read_signed(cursor) * state->data_factor,
					       get_base(dwarf_register), false };
		return true;
	case DW_CFA_def_cfa_register:
		*cfa = (struct register_rule){ cfa->offset, get_base(dwarf_register), false };
		return true;
	case DW_CFA_offset_extended:
		set_offset(state, dwarf_register, read_unsigned(cursor));
		return true;
	case DW_CFA_offset_extended_sf:
		set_offset(state, dwarf_register, read_signed(cursor));
		return true;
	case DW_CFA_restore_extended:
		restore_rule(state, dwarf_register);
		return true;
	case DW_CFA_same_value:
	case DW_CFA_undefined:
		set_rule(state, dwarf_register, (struct register_rule){});
		return true;
	case DW_CFA_expression:
		set_rule(state, dwarf_register, read_expression(cursor));
		return true;
	case DW_CFA_val_expression:
		read_expression(cursor);
		set_rule(state, dwarf_register, unsupported);
		return true;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		read_unsigned(cursor);
		set_rule(state, dwarf_register, unsupported);
		return true;
	default:
		return false;
	}
}

/* For the opcodes that include no operand. Returns false if @opcode is not supported. */
static bool run_extended_opcode(struct interpreter *state, u8 opcode)
{
	const u8 **cursor = &state->cursor;

	switch (opcode) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* the caller strips every return address */
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		state->location += read_fixed(cursor, 1 << (opcode - DW_CFA_advance_loc1)) *
				   state->code_factor;
		return true;
	case DW_CFA_def_cfa_offset:
		state->row.cfa.offset = read_unsigned(cursor);
		return true;
	case DW_CFA_def_cfa_offset_sf:
		state->row.cfa.offset = read_signed(cursor) * state->data_factor;
		return true;
	case DW_CFA_def_cfa_expression:
		state->row.cfa = read_expression(cursor);
		return true;
	case DW_CFA_GNU_args_size:
		read_unsigned(cursor);
		return true;
	case DW_CFA_remember_state:
		if (state->remembered_count == MAX_REMEMBERED_ROWS)
			return false;
		state->remembered_rows[state->remembered_count++] = state->row;
		return true;
	case DW_CFA_restore_state:
		if (!state->remembered_count)
			return false;
		state->row = state->remembered_rows[--state->remembered_count];
		return true;
	default:
		return run_register_opcode(state, opcode);
	}
}

/* Runs the instructions before @end that apply to @pc. Returns false if one is not supported. */
static bool run_instructions(struct interpreter *state, const u8 *end, uintptr_t pc)
{
	while (state->cursor < end && state->location <= pc) {
		u8 opcode = *state->cursor++, operand = opcode & OPERAND_MASK;

		if (opcode - operand == DW_CFA_advance_loc)
			state->location += operand * state->code_factor;
		else if (opcode - operand == DW_CFA_offset)
			set_offset(state, operand, read_unsigned(&state->cursor));
		else if (opcode - operand == DW_CFA_restore)
			restore_rule(state, operand);
		else if (!run_extended_opcode(state, opcode))
			return false;
	}
	return true;
}

/* @letters is the augmentation string after its 'z'. */
static void read_augmentation_data(struct interpreter *state, const char *letters)
{
	size_t bytes = read_unsigned(&state->cursor);
	const u8 *data = state->cursor;

	state->cursor += bytes;
	for (; *letters; letters++) {
		u8 encoding = strchr("LPR", *letters) ? *data++ : 0;

		if (*letters == 'P')
			read_encoded(&data, encoding);
		else if (*letters == 'R')
			state->pointer_encoding = encoding;
		else if (*letters == 'S')
			state->is_signal_frame = true;
	}
}

/* Reads the length of a CIE or FDE, and returns its end. Returns NULL for the 64-bit format. */
static const u8 *read_entry_end(const u8 **cursor)
{
	u64 bytes = read_fixed(cursor, sizeof(u32));

	return bytes == UINT32_MAX ? NULL : *cursor + bytes;
}

static bool run_cie(struct interpreter *state, const u8 *cie)
{
	const u8 *end = read_entry_end(&cie);
	u8 version = cie[sizeof(u32)];
	const char *augmentation = (const char *)cie + sizeof(u32) + sizeof(version);

	state->has_augmentation_data = *augmentation == 'z';
	if (!end || (version != 1 && version != 3) ||
	    (*augmentation && !state->has_augmentation_data))
		return false;
	state->cursor = (const u8 *)augmentation + strlen(augmentation) + 1;
	state->code_factor = read_unsigned(&state->cursor);
	state->data_factor = read_signed(&state->cursor);
	state->return_register = version == 1 ? *state->cursor++ : read_unsigned(&state->cursor);
	if (state->has_augmentation_data)
		read_augmentation_data(state, augmentation + 1);
	if (!run_instructions(state, end, UINTPTR_MAX))
		return false;
	state->initial_row = state->row;
	return true;
}

/* @start is the first address that @fde describes. */
static bool run_fde(struct interpreter *state, const u8 *fde, uintptr_t start, uintptr_t pc)
{
	const u8 *end = read_entry_end(&fde), *cie_pointer = fde;

	if (!end || !run_cie(state, cie_pointer - read_fixed(&fde, sizeof(u32))))
		return false;
	read_encoded(&fde, state->pointer_encoding);
	if (pc - start >= read_encoded(&fde, state->pointer_encoding))
		return false;
	if (state->has_augmentation_data) {
		size_t bytes = read_unsigned(&fde);

		fde += bytes;
	}
	state->cursor = fde;
	state->location = start;
	return run_instructions(state, end, pc);
}

static union cfi_rule pack_rule(const struct row *row, bool is_signal_frame)
{
	union cfi_rule rule = { .cfa_offset = row->cfa.offset,
				.return_offset = row->return_address.offset,
				.fp_offset = row->fp.offset,
				.cfa_base = row->cfa.base,
				.return_base = row->return_address.base,
				.fp_base = row->fp.base,
				.is_cfa_indirect = row->cfa.is_indirect,
				.is_signal_frame = is_signal_frame };
	bool is_exact = rule.cfa_offset == row->cfa.offset && rule.cfa_base == row->cfa.base &&
			rule.return_offset == row->return_address.offset &&
			rule.fp_offset == row->fp.offset && rule.fp_base == row->fp.base &&
			!row->return_address.is_indirect && !row->fp.is_indirect;

	return is_exact && rule.return_base ? rule : (union cfi_rule){ .bits = 0 };
}

union cfi_rule cfi_find_rule(const void *header_address, uintptr_t pc)
{
	const struct eh_frame_header *header = header_address;
	size_t low = 0, high = header && header->format == HEADER_FORMAT ? header->count : 0;
	struct interpreter state = {};

	while (low < high) {
		size_t middle = (low + high) / 2;

		if ((uintptr_t)header + header->table[middle].start > pc)
			high = middle;
		else
			low = middle + 1;
	}
	if (!low || !run_fde(&state, (const u8 *)header + header->table[low - 1].fde,
			     (uintptr_t)header + header->table[low - 1].start, pc))
		return (union cfi_rule){ .bits = 0 };
	return pack_rule(&state.row, state.is_signal_frame);
}
