// SPDX-License-Identifier: MIT
/* A plugin that, built without optimization, leaks from many frames deep in libstdc++. */
#include <map>
#include <string>
#include <vector>

namespace catalog
{
using index = std::map<std::string, std::vector<std::string>>;

void leak_index()
{
	for (int i = 0; i < 100; i++) {
		const index original{ { "key", { std::string(777, 'x') } } };
		const index *volatile copy = new index(original);

		(void)copy; // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)
	}
}
} // namespace catalog

extern "C" void run_plugin()
{
	catalog::leak_index();
}
