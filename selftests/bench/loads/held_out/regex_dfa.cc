// SPDX-License-Identifier: MIT
/*
 * A rule engine that compiles regular expressions of load->sizes symbols: Glushkov's construction
 * on a random syntax tree, then the subset construction. The sets are temporary; the transition
 * tables stay in a cache of load->count.
 */
#include <map>
#include <set>
#include <vector>

#include "held_out.h"

namespace
{

constexpr size_t SYMBOL_CLASS_COUNT = 12;
constexpr size_t ALTERNATION_PERIOD = 3;
constexpr size_t STAR_PERIOD = 8;
/* Transitions to any further state go to state 0, as when a lazy DFA restarts. */
constexpr size_t MAX_STATE_COUNT = 500;

using PositionSet = std::set<uint32_t>;
using TransitionTable = std::vector<uint32_t>;

struct Position {
	size_t symbol_class;
	PositionSet follow;
};

using Nfa = std::vector<Position>;

struct Fragment {
	PositionSet first, last;
	bool is_nullable;
};

void add_transitions(Nfa &nfa, const PositionSet &sources, const PositionSet &targets)
{
	for (uint32_t source : sources)
		nfa[source].follow.insert_range(targets);
}

Fragment build_fragment(Nfa &nfa, size_t symbol_count, uint64_t *seed)
{
	if (symbol_count == 1) {
		auto position = static_cast<uint32_t>(nfa.size());

		nfa.emplace_back(random_below(seed, SYMBOL_CLASS_COUNT));
		return { { position }, { position }, false };
	}
	size_t left_count = 1 + random_below(seed, symbol_count - 1);
	Fragment left = build_fragment(nfa, left_count, seed);
	Fragment right = build_fragment(nfa, symbol_count - left_count, seed);
	bool is_alternation = !random_below(seed, ALTERNATION_PERIOD);
	Fragment result = { left.first, right.last,
			    is_alternation ? left.is_nullable || right.is_nullable :
					     left.is_nullable && right.is_nullable };

	if (!is_alternation)
		add_transitions(nfa, left.last, right.first);
	if (is_alternation || left.is_nullable)
		result.first.insert_range(right.first);
	if (is_alternation || right.is_nullable)
		result.last.insert_range(left.last);
	if (!random_below(seed, STAR_PERIOD)) {
		add_transitions(nfa, result.last, result.first);
		result.is_nullable = true;
	}
	return result;
}

/* A state is the set of positions that can match the next symbol. */
TransitionTable build_dfa(const Nfa &nfa, const PositionSet &start)
{
	using State = std::vector<uint32_t>;
	std::vector<State> states = { State(start.begin(), start.end()) };
	std::map<State, uint32_t> state_indices = { { states[0], 0 } };
	TransitionTable table;

	for (size_t index = 0; index < states.size(); index++) {
		std::map<size_t, PositionSet> moves;

		for (uint32_t position : states[index])
			moves[nfa[position].symbol_class].insert_range(nfa[position].follow);
		table.resize(table.size() + SYMBOL_CLASS_COUNT);
		for (const auto &[symbol_class, targets] : moves) {
			State target(targets.begin(), targets.end());
			bool has_capacity = states.size() < MAX_STATE_COUNT;
			auto [entry, is_new] =
				state_indices.try_emplace(target, has_capacity ? states.size() : 0);

			if (is_new && has_capacity)
				states.push_back(std::move(target));
			table[index * SYMBOL_CLASS_COUNT + symbol_class] = entry->second;
		}
	}
	table.shrink_to_fit();
	return table;
}

} // namespace

uint64_t load_regex_dfa(const struct load *load, uint64_t seed)
{
	std::vector<TransitionTable> cache(load->count);
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		TransitionTable &table = cache[random_skewed_index(&seed, cache.size())];
		Nfa nfa;
		Fragment root = build_fragment(nfa, random_size(&seed, load->sizes), &seed);

		for (uint32_t target : table)
			checksum = checksum * 31 + target;
		table = build_dfa(nfa, root.first);
		checksum += table.size();
	}
	return checksum;
}
