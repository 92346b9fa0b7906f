// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Ages and releases idle pages with no help from the process. enum karena_worker_state has the
 * state diagram. A process marks pages idle before it reads the doorbell, so either the scan in
 * KARENA_STATE_ARMED finds them or that read faults.
 *
 * A run scans one slice at most and then requeues the work a tick or more later, which bounds a
 * client's share of the workers.
 *
 * Runs normally only try mmap_lock. A busy writer can make every trylock fail, so after a few
 * failures a run waits in the lock's queue. A process can hold its lock indefinitely, so at most
 * half of the workers wait at a time.
 */
#include <linux/ktime.h>

#include "karena.h"
#include "trace.h"

#define MAX_WORKERS 8
#define MIN_POLL_MS 10
#define MAX_POLL_MS 250
#define FAILURES_BEFORE_WAIT 4
#define FAILURES_PER_BACKOFF 8 /* double the delay */
#define MAX_BACKOFF_SHIFT 8U

static struct workqueue_struct *workqueue;
static atomic_t waiting_worker_count;

static bool is_active(const struct karena_client *client)
{
	enum karena_worker_state state = READ_ONCE(client->state);

	return state == KARENA_STATE_ACTIVE || state == KARENA_STATE_ARMED;
}

/* The queued work owns a reference. */
static void queue_work_locked(struct karena_client *client, unsigned long delay_jiffies)
{
	lockdep_assert_held(&client->lock);
	/* The doorbell's reference keeps the count above zero, even if the work has already run. */
	kref_get(&client->ref);
	if (mod_delayed_work(workqueue, &client->work, delay_jiffies))
		karena_client_put(client);
}

static unsigned long get_requeue_delay_locked(const struct karena_client *client)
{
	unsigned int shift = min(client->failure_count / FAILURES_PER_BACKOFF, MAX_BACKOFF_SHIFT);
	long due_jiffies = client->aged_jiffies + client->interval_jiffies - jiffies;
	/*
	 * A module is not notified when a process changes its cgroup or its delay_ms, so it polls:
	 * most often in a new process, which is the most likely to be moved.
	 */
	long poll_jiffies = clamp(jiffies - client->created_jiffies, msecs_to_jiffies(MIN_POLL_MS),
				  msecs_to_jiffies(MAX_POLL_MS));

	if (client->under_pressure)
		return 1;
	if (client->failure_count || client->is_scanning)
		return min(1L << shift, poll_jiffies);
	return clamp(due_jiffies, 1L, poll_jiffies);
}

/* An incomplete scan is replaced, and the new one continues from its cursor. */
static void start_scan(struct karena_client *client, enum karena_scan_goal goal)
{
	client->scan =
		(struct karena_scan){ .goal = goal, .cursor = &client->cursor, .may_split = true };
	client->is_scanning = true;
}

static void start_urgent_scan_if_requested(struct karena_client *client)
{
	spin_lock(&client->lock);
	if (client->under_pressure) {
		start_scan(client, client->urgent_goal);
		/* It may omit the chunks before the cursor, so it cannot count as an empty scan. */
		client->scan.found_pages = true;
	}
	client->under_pressure = false;
	spin_unlock(&client->lock);
}

static int start_scan_if_due(struct karena_client *client, const struct karena_remote_mm *remote)
{
	struct karena_header header = {};
	int err = karena_remote_lock(remote);

	if (err)
		return err;
	err = karena_client_read_header(client, remote, &header);
	karena_remote_unlock(remote);
	/* After -EFAULT the scans are empty, which leads to KARENA_STATE_IDLE. */
	if (err && err != -EFAULT)
		return err;
	client->interval_jiffies = msecs_to_jiffies(header.delay_ms / KARENA_RELEASE_AGE);
	if (time_after_eq(jiffies, client->aged_jiffies + client->interval_jiffies)) {
		client->aged_jiffies = jiffies;
		start_scan(client, header.delay_ms ? KARENA_SCAN_AGE : KARENA_SCAN_ALL);
	}
	return 0;
}

static int end_empty_scan(struct karena_client *client, const struct karena_remote_mm *remote)
{
	struct vm_area_struct *doorbell;
	int err = karena_remote_lock(remote);

	if (err)
		return err;
	spin_lock(&client->lock);
	if (client->state == KARENA_STATE_ACTIVE) {
		WRITE_ONCE(client->state, KARENA_STATE_ARMED);
	} else if (client->state == KARENA_STATE_ARMED) {
		WRITE_ONCE(client->state, KARENA_STATE_IDLE);
		client->under_pressure = false;
		karena_shrinker_remove_locked(client);
	}
	spin_unlock(&client->lock);
	/* A fault maps the page and then sets the state, so a page left present implies ACTIVE. */
	doorbell = karena_client_find_doorbell(client);
	if (doorbell)
		compat_zap(doorbell, doorbell->vm_start, PAGE_SIZE);
	karena_remote_unlock(remote);
	return 0;
}

/* Returns 0 if no scan is due, or if the slice ran until the end of the heap or of its budget. */
static int run_scan_slice(struct karena_client *client, enum karena_wait_mode wait_mode)
{
	const struct karena_remote_mm remote = { client->mm, wait_mode };
	struct karena_scan *scan = &client->scan;
	int err;

	start_urgent_scan_if_requested(client);
	err = client->is_scanning ? 0 : start_scan_if_due(client, &remote);
	if (!client->is_scanning)
		return err;
	scan->budget_steps = KARENA_SLICE_STEPS;
	scan->released_pages = 0;
	err = karena_reclaim_scan(client, scan, &remote);
	atomic64_add(scan->released_pages, &karena_counters.worker_released_pages);
	if (err)
		return err == -EINPROGRESS ? 0 : err;
	client->is_scanning = false;
	return scan->found_pages || scan->skipped_pages ? 0 : end_empty_scan(client, &remote);
}

static int run_client(struct karena_client *client)
{
	int err;

	if (client->failure_count < FAILURES_BEFORE_WAIT ||
	    !atomic_add_unless(&waiting_worker_count, 1, MAX_WORKERS / 2))
		return run_scan_slice(client, KARENA_WAIT_PAGES);
	err = run_scan_slice(client, KARENA_WAIT_LOCKS);
	atomic_dec(&waiting_worker_count);
	return err;
}

static void reclaim_work_fn(struct work_struct *work)
{
	struct karena_client *client = container_of(work, struct karena_client, work.work);
	u64 start_ns = ktime_get_ns();
	int err = is_active(client) ? run_client(client) : 0;

	spin_lock(&client->lock);
	client->failure_count = err ? client->failure_count + 1 : 0;
	if (is_active(client)) {
		karena_shrinker_add_locked(client);
		queue_work_locked(client, get_requeue_delay_locked(client));
	}
	spin_unlock(&client->lock);
	karena_client_put(client);

	atomic64_inc(&karena_counters.worker_runs);
	atomic64_add(ktime_get_ns() - start_ns, &karena_counters.worker_ns);
}

void karena_worker_attach(struct karena_client *client)
{
	INIT_DELAYED_WORK(&client->work, reclaim_work_fn);
	/* Until the first run has read delay_ms. */
	client->interval_jiffies = msecs_to_jiffies(MIN_POLL_MS);
}

/* The doorbell page may be present from now on, so the process reports no further idle pages. */
void karena_worker_wake(struct karena_client *client)
{
	u64 cgroup;

	if (!KARENA_CAN_ZAP)
		return;
	spin_lock(&client->lock);
	if (client->state == KARENA_STATE_IDLE) {
		WRITE_ONCE(client->state, KARENA_STATE_ACTIVE);
		client->aged_jiffies = jiffies;
		queue_work_locked(client, get_requeue_delay_locked(client));
	} else if (client->state == KARENA_STATE_ARMED) {
		WRITE_ONCE(client->state, KARENA_STATE_ACTIVE);
	}
	cgroup = karena_shrinker_add_locked(client);
	spin_unlock(&client->lock);
	trace_karena_wake(client->mm, cgroup);
}

static void request_urgent_scan(struct karena_client *client, enum karena_scan_goal goal)
{
	spin_lock(&client->lock);
	client->urgent_goal = goal;
	if (is_active(client) && !client->under_pressure) {
		client->under_pressure = true;
		queue_work_locked(client, 1);
	}
	spin_unlock(&client->lock);
}

/* Does not wait for a run in progress, which may be waiting for the caller's mmap_lock. */
void karena_worker_detach(struct karena_client *client)
{
	spin_lock(&client->lock);
	WRITE_ONCE(client->state, KARENA_STATE_DETACHED);
	karena_shrinker_remove_locked(client);
	if (cancel_delayed_work(&client->work))
		karena_client_put(client);
	spin_unlock(&client->lock);
}

int karena_worker_init(void)
{
	workqueue = alloc_workqueue("karena", WQ_UNBOUND | WQ_FREEZABLE, MAX_WORKERS);
	if (!workqueue)
		return -ENOMEM;
	if (karena_shrinker_init(request_urgent_scan)) {
		destroy_workqueue(workqueue);
		return -ENOMEM;
	}
	return 0;
}

/* Every client is detached, but their last runs may still be in progress. */
void karena_worker_exit(void)
{
	destroy_workqueue(workqueue);
	karena_shrinker_exit();
}
