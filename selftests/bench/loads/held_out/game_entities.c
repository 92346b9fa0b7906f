// SPDX-License-Identifier: MIT
/*
 * A game, one frame a step. A frame spawns up to load->count entities, or more in an explosion:
 * mostly particles, some projectiles and a few characters, each with its own components and
 * lifetime. Colliders are sorted into a grid that lasts for the frame, and every entity adds to a
 * draw list. Assets of load->sizes are streamed into a cache.
 */
#include "held_out.h"

constexpr size_t MAX_COMPONENT_COUNT = 6;
constexpr size_t CELL_COUNT = 512;
constexpr size_t ASSET_COUNT = 64;
constexpr size_t STREAM_PERIOD = 4;
constexpr size_t EXPLOSION_PERIOD = 60;
constexpr size_t EXPLOSION_FACTOR = 25;
constexpr size_t SIMD_ALIGNMENT = 32;

static const struct archetype {
	size_t percentile; /* cumulative share of the spawned entities */
	struct sizes frame_counts;
	bool is_collider;
	size_t component_bytes[MAX_COMPONENT_COUNT];
} ARCHETYPES[] = {
	{ 84, { 2, 32 }, false, { 64, 40 } },
	{ 99, { 8, 64 }, true, { 64, 96, 24, 176 } },
	{ 100, { 64, 1024 }, true, { 64, 208, 56, 720, 3072, 344 } },
};

struct entity {
	const struct archetype *archetype;
	size_t last_frame;
	uint32_t position, velocity;
	void *components[MAX_COMPONENT_COUNT];
};

struct entity_list {
	struct entity **entities;
	size_t length, capacity;
};

static void append_entity(struct entity_list *list, struct entity *entity)
{
	list->entities =
		reserve_item(list->entities, list->length, &list->capacity, sizeof(void *));
	list->entities[list->length++] = entity;
}

static struct entity *spawn_entity(size_t frame, uint64_t *seed)
{
	const struct archetype *archetype = ARCHETYPES;
	struct entity *entity = xcalloc(1, sizeof(*entity));

	for (size_t percentile = random_below(seed, 100); percentile >= archetype->percentile;)
		archetype++;
	entity->archetype = archetype;
	entity->last_frame = frame + random_size(seed, archetype->frame_counts);
	entity->position = random_next(seed);
	entity->velocity = random_below(seed, UINT32_MAX / CELL_COUNT);
	for (size_t i = 0; i < MAX_COMPONENT_COUNT && archetype->component_bytes[i]; i++) {
		size_t bytes = archetype->component_bytes[i];

		/* Component 0 is the transform matrix. */
		entity->components[i] = i ? xmalloc(bytes) : xmemalign(SIMD_ALIGNMENT, bytes);
		block_write(entity->components[i], bytes, LINES, *seed);
	}
	return entity;
}

static uint64_t destroy_entity(struct entity *entity)
{
	uint64_t checksum = entity->position;

	for (size_t i = 0; i < MAX_COMPONENT_COUNT && entity->components[i]; i++)
		checksum += block_delete(entity->components[i]);
	xfree(entity);
	return checksum;
}

static uint64_t simulate_frame(struct entity_list *world, size_t frame)
{
	struct entity_list *cells = xcalloc(CELL_COUNT, sizeof(*cells)), draw_list = {};
	uint64_t checksum = 0;

	for (size_t i = world->length; i--;) {
		struct entity *entity = world->entities[i];

		if (entity->last_frame <= frame) {
			world->entities[i] = world->entities[--world->length];
			checksum += destroy_entity(entity);
			continue;
		}
		entity->position += entity->velocity;
		if (entity->archetype->is_collider)
			append_entity(&cells[(uint64_t)entity->position * CELL_COUNT >> 32],
				      entity);
		append_entity(&draw_list, entity);
	}
	for (struct entity_list *cell = cells; cell < cells + CELL_COUNT; cell++) {
		/* A collision changes the velocity of the cell's first entity. */
		if (cell->length > 1)
			cell->entities[0]->velocity = cell->entities[cell->length - 1]->velocity;
		xfree(cell->entities);
	}
	for (size_t i = 0; i < draw_list.length; i++)
		checksum += block_read(draw_list.entities[i]->components[0]);
	xfree(draw_list.entities);
	xfree(cells);
	return checksum;
}

uint64_t load_game_entities(const struct load *load, uint64_t seed)
{
	void **assets = xcalloc(ASSET_COUNT, sizeof(*assets));
	struct entity_list world = {};
	uint64_t checksum = 0;

	for (size_t frame = 0; frame < load->steps; frame++) {
		size_t factor = random_below(&seed, EXPLOSION_PERIOD) ? 1 : EXPLOSION_FACTOR;
		void **asset = &assets[random_below(&seed, ASSET_COUNT)];

		for (size_t i = random_below(&seed, factor * load->count); i; i--)
			append_entity(&world, spawn_entity(frame, &seed));
		if (frame % STREAM_PERIOD == 0) {
			checksum += *asset ? block_delete(*asset) : 0;
			*asset = block_new(load, &seed);
		}
		checksum += simulate_frame(&world, frame);
	}
	while (world.length)
		checksum += destroy_entity(world.entities[--world.length]);
	xfree(world.entities);
	return checksum + blocks_delete(assets, ASSET_COUNT);
}
