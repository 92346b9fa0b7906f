// SPDX-License-Identifier: MIT
/* Loads on operator new and sized operator delete, as C++ classes and containers call them. */
#include <array>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "load.h"

namespace
{

struct Shape {
	virtual ~Shape() = default;
	virtual uint64_t area() const = 0;
};

template <size_t Corners> class Polygon final : public Shape
{
	std::array<uint64_t, Corners> corners;

      public:
	explicit Polygon(uint64_t value)
	{
		corners.fill(value);
	}

	uint64_t area() const override
	{
		return corners.front() + corners.back();
	}
};

std::unique_ptr<Shape> shape_new(uint64_t bits)
{
	switch (bits % 8) {
	case 0:
		return std::make_unique<Polygon<20>>(bits);
	case 1:
		return std::make_unique<Polygon<8>>(bits);
	case 2:
		return std::make_unique<Polygon<5>>(bits);
	default:
		return std::make_unique<Polygon<3>>(bits);
	}
}

struct Message {
	std::string body;
	std::unordered_map<uint64_t, std::string> headers;
};

std::shared_ptr<Message> message_new(const struct load *load, uint64_t *seed)
{
	auto message = std::make_shared<Message>();

	message->body.assign(random_size(seed, load->sizes), static_cast<char>(*seed % 128));
	for (size_t left = random_below(seed, 8); left; left--)
		message->headers[left].assign(random_size(seed, { 16, 64 }), 'h');
	return message;
}

} // namespace

/* A scene of objects of several classes: created, used through their base, and destroyed. */
uint64_t load_cxx_objects(const struct load *load, uint64_t seed)
{
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		std::vector<std::unique_ptr<Shape>> shapes;

		while (shapes.size() < load->count)
			shapes.push_back(shape_new(random_next(&seed)));
		for (const auto &shape : shapes)
			sum += shape->area();
	}
	return sum;
}

/* An inverted index of load->count terms: built, copied, read and destroyed. */
uint64_t load_cxx_map(const struct load *load, uint64_t seed)
{
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		std::map<std::string, std::vector<size_t>> index;

		for (size_t position = 0; position < 2 * load->count; position++) {
			size_t term = random_below(&seed, load->count);

			index[std::to_string(term) + " is a term of the index"].push_back(position);
		}
		auto snapshot = index;
		index.clear();
		for (const auto &[term, positions] : snapshot)
			sum += term.size() + positions.back();
	}
	return sum;
}

/* Messages pass through a backlog in order; a few are also kept by a second owner. */
uint64_t load_cxx_messages(const struct load *load, uint64_t seed)
{
	std::vector<std::shared_ptr<Message>> kept(load->count);
	std::deque<std::shared_ptr<Message>> backlog;
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		backlog.push_back(message_new(load, &seed));
		if (!random_below(&seed, 16))
			kept[random_below(&seed, kept.size())] = backlog.back();
		if (backlog.size() > load->count) {
			sum += backlog.front()->body.back() + backlog.front()->headers.size();
			backlog.pop_front();
		}
	}
	return sum;
}
