// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * /proc/karena. Each file is a walk over the pids of the reader's namespace, and shows the
 * processes that its opener owns or has CAP_KILL over. No file shows an address.
 */
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/pid_namespace.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "karena.h"

/* The state of one open file. */
struct walk {
	pid_t pid;
	char name[TASK_COMM_LEN];
	struct karena_snapshot snapshot;
};

static struct proc_dir_entry *directory;

/* Finds the first process from @walk->pid on. Returns -ENOENT after the last. */
static int find_process(struct walk *walk, struct karena_process *process)
{
	struct pid_namespace *namespace = task_active_pid_ns(current);
	struct pid *pid;
	int err = -ENOENT;

	rcu_read_lock();
	pid = find_ge_pid(walk->pid, namespace);
	if (pid) {
		walk->pid = pid_nr_ns(pid, namespace);
		err = karena_process_get(pid, process);
	}
	rcu_read_unlock();
	return err;
}

static bool is_shown(const struct file *file, const struct karena_process *process)
{
	return process->clients.count && (karena_process_is_owned(process, file->f_cred) ||
					  file_ns_capable(file, process->cred->user_ns, CAP_KILL));
}

/* Reads the first process from @pid on that the file shows, if there is one. */
static bool read_next_process(struct seq_file *file, loff_t pid)
{
	struct walk *walk = file->private;
	struct karena_process process;

	for (walk->pid = min_t(loff_t, pid, PID_MAX_LIMIT); !fatal_signal_pending(current);
	     walk->pid++) {
		int err = find_process(walk, &process);
		bool shown;

		cond_resched();
		if (err == -ENOENT)
			break;
		if (err)
			continue;
		shown = is_shown(file->file, &process);
		if (shown) {
			get_task_comm(walk->name, process.task);
			karena_snapshot_read(&walk->snapshot, &process.clients);
		}
		karena_process_put(&process);
		if (shown)
			return true;
	}
	return false;
}

/* A position is a pid, so that rows are neither lost nor repeated as processes come and go. */
static void *find_row(struct seq_file *file, loff_t *position)
{
	struct walk *walk = file->private;

	if (!read_next_process(file, *position))
		return NULL;
	*position = walk->pid;
	return walk;
}

static void *rows_start(struct seq_file *file, loff_t *position)
{
	struct walk *walk = file->private;

	karena_snapshot_init(&walk->snapshot);
	return *position ? find_row(file, position) : SEQ_START_TOKEN;
}

static void *rows_next(struct seq_file *file, void *row, loff_t *position)
{
	++*position;
	return find_row(file, position);
}

static void rows_stop(struct seq_file *file, void *row)
{
}

/* @name is untrusted. An empty one is shown as \000, so that the row keeps its last field. */
static void show_name(struct seq_file *file, const char *name)
{
	do {
		if (isascii(*name) && isgraph(*name) && *name != '\\')
			seq_putc(file, *name);
		else
			seq_printf(file, "\\%03o", (unsigned char)*name);
	} while (*name && *++name);
}

static int heaps_show(struct seq_file *file, void *row)
{
	const struct walk *walk = file->private;
	const struct karena_heap_stats *stats = &walk->snapshot.stats;

	if (row == SEQ_START_TOKEN) {
		seq_puts(file, "pid live_bytes free_bytes resident_bytes released_bytes ");
		seq_puts(file, "peak_bytes mapped_bytes arenas name\n");
		return 0;
	}
	seq_printf(file, "%d %llu %llu %llu %llu %llu %llu %llu ", walk->pid, stats->live_bytes,
		   stats->free_bytes, stats->resident_bytes, stats->released_bytes,
		   stats->peak_bytes, stats->mapped_bytes, stats->arenas);
	show_name(file, walk->name);
	seq_putc(file, '\n');
	return 0;
}

static int classes_show(struct seq_file *file, void *row)
{
	const struct walk *walk = file->private;
	unsigned int i;

	if (row == SEQ_START_TOKEN) {
		seq_puts(file, "pid class_bytes live_bytes held_bytes\n");
		return 0;
	}
	for (i = 0; i < walk->snapshot.class_count; i++) {
		const struct karena_class *class = &walk->snapshot.classes[i];

		seq_printf(file, "%d %llu %llu %llu\n", walk->pid, class->class_bytes,
			   class->usage.live_bytes, class->usage.held_bytes);
	}
	return 0;
}

static void show_key(struct seq_file *file, const char *key, u64 value)
{
	seq_printf(file, "%s %llu\n", key, value);
}

static void show_totals(struct seq_file *file)
{
	struct walk *walk = file->private;
	const struct karena_heap_stats *row = &walk->snapshot.stats;
	struct karena_heap_stats sum = {};
	u64 heaps = 0;
	pid_t pid;

	for (pid = 1; read_next_process(file, pid); pid = walk->pid + 1) {
		heaps++;
		sum.arenas += row->arenas;
		sum.mapped_bytes = size_add(sum.mapped_bytes, row->mapped_bytes);
		sum.live_bytes = size_add(sum.live_bytes, row->live_bytes);
		sum.free_bytes += row->free_bytes;
		sum.resident_bytes += row->resident_bytes;
	}
	show_key(file, "heaps", heaps);
	show_key(file, "arenas", sum.arenas);
	show_key(file, "mapped_bytes", sum.mapped_bytes);
	show_key(file, "live_bytes", sum.live_bytes);
	show_key(file, "free_bytes", sum.free_bytes);
	show_key(file, "resident_bytes", sum.resident_bytes);
}

static void show_pages(struct seq_file *file, const char *key, const atomic64_t *pages)
{
	show_key(file, key, atomic64_read(pages) << PAGE_SHIFT);
}

static int stats_show(struct seq_file *file, void *row)
{
	show_totals(file);
	show_pages(file, "released_bytes", &karena_counters.released_pages);
	show_pages(file, "worker_released_bytes", &karena_counters.worker_released_pages);
	show_pages(file, "shrinker_released_bytes", &karena_counters.shrinker_released_pages);
	show_key(file, "worker_visits", atomic64_read(&karena_counters.worker_runs));
	show_key(file, "worker_ns", atomic64_read(&karena_counters.worker_ns));
	show_key(file, "anchors", karena_clients_count());
	return 0;
}

static void *stats_start(struct seq_file *file, loff_t *position)
{
	return *position ? NULL : rows_start(file, position);
}

static void *stats_next(struct seq_file *file, void *row, loff_t *position)
{
	++*position;
	return NULL;
}

static const struct {
	const char *name;
	const struct seq_operations operations;
} files[] = {
	{ "stats",
	  { .start = stats_start, .next = stats_next, .stop = rows_stop, .show = stats_show } },
	{ "heaps",
	  { .start = rows_start, .next = rows_next, .stop = rows_stop, .show = heaps_show } },
	{ "classes",
	  { .start = rows_start, .next = rows_next, .stop = rows_stop, .show = classes_show } },
};

int karena_proc_init(void)
{
	unsigned int i;

	directory = proc_mkdir("karena", NULL);
	if (!directory)
		return -ENOMEM;
	for (i = 0; i < ARRAY_SIZE(files); i++) {
		if (!proc_create_seq_private(files[i].name, 0444, directory, &files[i].operations,
					     sizeof(struct walk), NULL)) {
			karena_proc_exit();
			return -ENOMEM;
		}
	}
	return 0;
}

void karena_proc_exit(void)
{
	proc_remove(directory);
}
