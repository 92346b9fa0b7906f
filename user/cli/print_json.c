// SPDX-License-Identifier: MIT
/* A snapshot as one JSON object, with the keys of /proc/karena. */
#include "cli/json.h"
#include "cli/print.h"
#include "cli/text.h"

static void add_classes(struct json_object *process, const struct snapshot *snapshot)
{
	struct json_object *classes = json_set(process, "classes", json_object_new_array());

	for (size_t i = 0; i < snapshot->classes.count; i++) {
		const struct size_class *class = &snapshot->classes.at[i];
		struct json_object *object = json_append(classes, json_object_new_object());

		json_set(object, "class_bytes", json_create_number(class->class_bytes));
		json_set(object, "live_bytes", json_create_number(class->live_bytes));
		json_set(object, "held_bytes", json_create_number(class->held_bytes));
	}
}

static void add_row(struct json_object *rows, const struct snapshot *snapshot,
		    const struct row *row)
{
	struct json_object *object = json_append(rows, json_object_new_object());

	if (snapshot->by_cgroup) {
		json_set(object, "processes", json_create_number(row->processes));
	} else {
		json_set(object, "pid", json_create_number(row->pid));
		json_set(object, "name", json_create_string(row->name));
		json_set(object, "backend",
			 json_create_string(row->is_on_device ? "device" : "mmap"));
	}
	json_set(object, "cgroup", json_create_string(row->cgroup));
	for (int i = 0; i < METRIC_COUNT; i++)
		if (snapshot_has(snapshot, i) && row_has(row, i))
			json_set(object, metrics[i].key, json_create_number(row->values[i]));
	if (snapshot->has_classes)
		add_classes(object, snapshot);
}

void print_json(const struct snapshot *snapshot)
{
	struct json_object *root = allocated(json_object_new_object());
	struct json_object *totals = json_set(root, "totals", json_object_new_object());
	struct json_object *rows = json_set(root, snapshot->by_cgroup ? "cgroups" : "processes",
					    json_object_new_array());

	for (size_t i = 0; i < snapshot->totals.count; i++)
		json_set(totals, snapshot->totals.at[i].key,
			 json_create_number(snapshot->totals.at[i].value));
	for (size_t i = 0; i < snapshot->rows.count; i++)
		add_row(rows, snapshot, &snapshot->rows.at[i]);
	json_print_and_free(root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}
