// SPDX-License-Identifier: MIT
/*
 * A compiler's passes over an SSA form with use lists. Each step builds a function of load->sizes
 * instructions, inlines small callees, numbers values and eliminates dead code. The last
 * load->count functions stay alive as callees. No pass iterates over a table keyed by address.
 */
#include <list>
#include <unordered_map>
#include <vector>

#include "held_out.h"

namespace
{

enum Opcode : uint8_t {
	CONSTANT,
	LOAD,
	ADD,
	MULTIPLY,
	SELECT,
	STORE,
	CALL,
	OPCODE_COUNT
};

constexpr size_t OPERAND_COUNTS[OPCODE_COUNT] = { 0, 1, 2, 2, 3, 2, 4 };
constexpr size_t MAX_INLINED_INSTRUCTION_COUNT = 24;
constexpr size_t CONSTANT_COUNT = 8;

struct Instruction {
	Opcode opcode;
	uint64_t value_number;
	std::vector<Instruction *> operands, users;
};

using Function = std::list<Instruction>;

void add_operand(Instruction &user, Instruction *operand)
{
	user.operands.push_back(operand);
	operand->users.push_back(&user);
}

/* Appends a copy of @callee to @caller, and each of its instructions to @values. */
void inline_function(Function &caller, const Function &callee, std::vector<Instruction *> &values)
{
	std::unordered_map<const Instruction *, Instruction *> clones;

	for (const Instruction &original : callee) {
		Instruction &clone = caller.emplace_back(original.opcode, original.value_number);

		for (const Instruction *operand : original.operands)
			add_operand(clone, clones.at(operand));
		values.push_back(clones[&original] = &clone);
	}
}

Function build_function(size_t instruction_count, const std::vector<Function> &callees,
			uint64_t *seed)
{
	Function function;
	std::vector<Instruction *> values = { &function.emplace_back(CONSTANT, 0) };

	for (size_t i = 0; i < instruction_count; i++) {
		auto opcode = static_cast<Opcode>(random_below(seed, OPCODE_COUNT));
		const Function &callee = callees[random_skewed_index(seed, callees.size())];

		if (opcode == CALL && callee.size() <= MAX_INLINED_INSTRUCTION_COUNT) {
			inline_function(function, callee, values);
			continue;
		}
		Instruction &user = function.emplace_back(
			opcode, opcode == CONSTANT ? random_below(seed, CONSTANT_COUNT) : 0);

		/* Most operands are recent values. */
		while (user.operands.size() < OPERAND_COUNTS[opcode])
			add_operand(user,
				    values.rbegin()[random_skewed_index(seed, values.size())]);
		values.push_back(&user);
	}
	return function;
}

/* Moves the users of each pure instruction to the first one with the same value number. */
void number_values(Function &function)
{
	std::unordered_map<uint64_t, Instruction *> leaders;

	for (Instruction &instruction : function) {
		for (const Instruction *operand : instruction.operands)
			instruction.value_number = instruction.value_number * 1000003 +
						   operand->value_number * 31 + instruction.opcode;
		if (instruction.opcode >= STORE)
			continue;
		auto [entry, is_new] = leaders.try_emplace(instruction.value_number, &instruction);

		if (is_new)
			continue;
		for (Instruction *user : instruction.users)
			if (std::erase(user->operands, &instruction))
				add_operand(*user, entry->second);
		instruction.users.clear();
	}
}

void eliminate_dead_code(Function &function)
{
	for (auto position = function.end(); position != function.begin();) {
		Instruction &instruction = *--position;

		if (instruction.opcode >= STORE || !instruction.users.empty())
			continue;
		for (Instruction *operand : instruction.operands)
			std::erase(operand->users, &instruction);
		position = function.erase(position);
	}
}

} // namespace

uint64_t load_compiler(const struct load *load, uint64_t seed)
{
	std::vector<Function> functions(load->count);
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		Function function =
			build_function(random_size(&seed, load->sizes), functions, &seed);

		number_values(function);
		eliminate_dead_code(function);
		for (const Instruction &instruction : function)
			checksum =
				checksum * 31 + instruction.value_number + instruction.users.size();
		functions[step % load->count] = std::move(function);
	}
	return checksum;
}
