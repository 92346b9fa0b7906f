// SPDX-License-Identifier: MIT
/* The workloads that grow std::string and std::vector. */
#include <string>
#include <vector>

#include "models.h"

namespace
{

using Row = std::vector<std::string>;
using Graph = std::vector<std::vector<uint32_t>>;

constexpr size_t MIN_VERTEX_COUNT = 100;

Row fetch_row(size_t column_count, uint64_t *seed)
{
	Row row;

	while (row.size() < column_count)
		row.emplace_back(random_size(seed, { 4, 256 }),
				 static_cast<char>('a' + row.size()));
	return row;
}

std::string render_element(const std::string &tag, const std::string &content)
{
	return "<" + tag + " class=\"report-" + tag + "\">" + content + "</" + tag + ">";
}

std::string render_table(const std::vector<Row> &rows)
{
	std::string body;

	for (const Row &row : rows) {
		std::string cells;

		for (const std::string &field : row)
			cells += render_element("td", field);
		body += render_element("tr", cells);
	}
	return render_element("table", body);
}

void add_edge(Graph &graph, uint32_t source, uint32_t target)
{
	graph[source].push_back(target);
	graph[target].push_back(source);
}

/* Targets are skewed toward the first vertices, which become hubs. */
Graph build_graph(size_t vertex_count, struct sizes degrees, uint64_t *seed)
{
	Graph graph;

	while (graph.size() < vertex_count) {
		graph.emplace_back();
		for (size_t remaining = random_size(seed, degrees); remaining; remaining--)
			add_edge(graph, graph.size() - 1, random_skewed_index(seed, graph.size()));
	}
	return graph;
}

/* Returns the sum of the distances from vertex 0, by breadth-first search. */
uint64_t sum_distances(const Graph &graph)
{
	std::vector<bool> is_visited(graph.size());
	std::vector<uint32_t> frontier = { 0 };
	uint64_t sum = 0;

	for (size_t distance = 0; !frontier.empty(); distance++) {
		std::vector<uint32_t> next;

		for (uint32_t vertex : frontier)
			for (uint32_t neighbour : graph[vertex])
				if (!is_visited[neighbour]) {
					is_visited[neighbour] = true;
					next.push_back(neighbour);
				}
		sum += distance * frontier.size();
		frontier = std::move(next);
	}
	return sum;
}

/* Merges each pair of vertices into one, and keeps half of the edges. */
Graph coarsen_graph(const Graph &graph)
{
	Graph coarse((graph.size() + 1) / 2);

	for (size_t vertex = 0; vertex < graph.size(); vertex++)
		for (size_t i = 0; i < graph[vertex].size(); i += 2)
			coarse[vertex / 2].push_back(graph[vertex][i] / 2);
	return coarse;
}

} // namespace

/* Renders tables of load->sizes rows as HTML by concatenation, and caches load->count pages. */
uint64_t load_string_builder(const struct load *load, uint64_t seed)
{
	std::vector<std::string> pages(load->count);
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		size_t column_count = random_size(&seed, { 2, 16 });
		std::string &page = pages[random_below(&seed, pages.size())];
		std::vector<Row> rows;

		for (size_t remaining = random_size(&seed, load->sizes); remaining; remaining--)
			rows.push_back(fetch_row(column_count, &seed));
		if (!page.empty())
			checksum += page.size() + word_read(page.data(), page.size() / 2);
		page = render_element("body", render_table(rows));
		checksum += page.size();
	}
	return checksum;
}

/*
 * A multilevel graph algorithm on adjacency vectors: builds a graph of load->count vertices, which
 * each add load->sizes edges, coarsens it repeatedly, and searches each level from the coarsest.
 */
uint64_t load_graph(const struct load *load, uint64_t seed)
{
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		std::vector<Graph> levels;

		levels.push_back(build_graph(load->count, load->sizes, &seed));
		while (levels.back().size() > MIN_VERTEX_COUNT)
			levels.push_back(coarsen_graph(levels.back()));
		for (; !levels.empty(); levels.pop_back())
			checksum = checksum * 31 + sum_distances(levels.back());
	}
	return checksum;
}
