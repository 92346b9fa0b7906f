// SPDX-License-Identifier: MIT
/* Prints the number of distinct words in each line of its input, within a budget for each line. */
#include <iostream>
#include <karena/karena.hpp>
#include <set>
#include <sstream>
#include <string>

constexpr std::size_t budget_bytes = 64 << 10;

static std::size_t count_words(const std::string &line, std::pmr::memory_resource &resource)
{
	std::pmr::set<std::pmr::string> words(&resource);
	std::istringstream stream(line);

	for (std::string word; stream >> word;)
		words.emplace(word);
	return words.size();
}

int main()
try {
	karena_heap_config config = {};

	config.limit_bytes = budget_bytes;
	karena::heap heap(config);
	karena::memory_resource resource(heap);

	for (std::string line; std::getline(std::cin, line);) {
		try {
			std::cout << count_words(line, resource) << '\n';
		} catch (const std::bad_alloc &) {
			std::cout << "(over budget)\n";
		}
	}
} catch (const std::exception &error) {
	std::cerr << "distinct_words: " << error.what() << '\n';
	return 1;
}
