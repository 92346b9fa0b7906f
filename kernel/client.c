// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The registry of clients, and lookup by pid. The key is the address space, because the client of
 * a forked child is created before the child has a pid.
 */
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "karena.h"

#define REGISTRY_BITS 10

static DEFINE_SPINLOCK(registry_lock);
static DEFINE_HASHTABLE(registry, REGISTRY_BITS);
static unsigned long registry_count;

/* The caller holds mmap_lock for writing, and has checked KARENA_MAX_HEAPS. */
struct karena_client *karena_client_create(struct vm_area_struct *doorbell, u64 control_block,
					   gfp_t gfp)
{
	struct karena_client *client = kzalloc_obj(*client, gfp);

	if (!client)
		return NULL;
	kref_init(&client->ref);
	client->mm = doorbell->vm_mm;
	mmgrab(client->mm);
	client->control_block = control_block;
	client->doorbell = doorbell->vm_start;
	client->created_jiffies = jiffies;
	mutex_init(&client->reclaim_lock);
	spin_lock_init(&client->lock);

	spin_lock(&registry_lock);
	hash_add(registry, &client->node, (unsigned long)client->mm);
	registry_count++;
	spin_unlock(&registry_lock);
	return client;
}

/* Drops the reference that karena_client_create() returned. */
void karena_client_detach(struct karena_client *client)
{
	spin_lock(&registry_lock);
	hash_del(&client->node);
	registry_count--;
	spin_unlock(&registry_lock);
	karena_client_put(client);
}

static void free_client(struct kref *ref)
{
	struct karena_client *client = container_of(ref, struct karena_client, ref);

	mmdrop(client->mm);
	mutex_destroy(&client->reclaim_lock);
	kfree(client);
}

void karena_client_put(struct karena_client *client)
{
	kref_put(&client->ref, free_client);
}

/*
 * Returns NULL once the doorbell is unmapped, after which the control block is invalid.
 * @client->state cannot tell: munmap() downgrades mmap_lock before it calls ->close().
 */
struct vm_area_struct *karena_client_find_doorbell(struct karena_client *client)
{
	struct vm_area_struct *vma;

	mmap_assert_locked(client->mm);
	vma = vma_lookup(client->mm, client->doorbell);
	return vma && vma->vm_private_data == client ? vma : NULL;
}

/* Returns -ESRCH if the doorbell is unmapped, or an error of karena_remote_read(). */
int karena_client_read_header(struct karena_client *client, const struct karena_remote_mm *remote,
			      struct karena_header *header)
{
	if (!karena_client_find_doorbell(client))
		return -ESRCH;
	return karena_remote_read(remote, client->control_block, header, sizeof(*header));
}

/*
 * Returns the peak of resident anonymous pages. hiwater_rss covers the time between samples, but
 * includes file pages.
 */
unsigned long karena_client_sample_peak(struct karena_client *client)
{
	struct mm_struct *mm = client->mm;
	long peak = atomic_long_read(&client->peak_pages), pages = READ_ONCE(mm->hiwater_rss);

	pages -= compat_count_mm_pages(mm, MM_FILEPAGES) + compat_count_mm_pages(mm, MM_SHMEMPAGES);
	pages = max_t(long, pages, compat_count_mm_pages(mm, MM_ANONPAGES));
	while (pages > peak && !atomic_long_try_cmpxchg(&client->peak_pages, &peak, pages))
		;
	return max(pages, peak);
}

/* @mm is not dereferenced. */
void karena_clients_get(struct mm_struct *mm, struct karena_clients *clients)
{
	struct karena_client *client;

	clients->count = 0;
	spin_lock(&registry_lock);
	hash_for_each_possible(registry, client, node, (unsigned long)mm) {
		if (client->mm != mm || WARN_ON_ONCE(clients->count == KARENA_MAX_HEAPS))
			continue;
		kref_get(&client->ref);
		clients->client[clients->count++] = client;
	}
	spin_unlock(&registry_lock);
}

void karena_clients_put(struct karena_clients *clients)
{
	while (clients->count)
		karena_client_put(clients->client[--clients->count]);
}

unsigned long karena_clients_count(void)
{
	return READ_ONCE(registry_count);
}

/* The leader may have exited, leaving the address space to the other threads. */
static struct task_struct *find_live_thread(struct task_struct *task)
{
	struct task_struct *thread;

	for_each_thread(task, thread)
		if (READ_ONCE(thread->mm) && !(thread->flags & PF_KTHREAD))
			return thread;
	return task;
}

static void get_thread_clients(struct task_struct *thread, struct karena_clients *clients)
{
	struct task_struct *parent = rcu_dereference(thread->real_parent);

	clients->count = 0;
	task_lock(thread);
	/* A child of vfork() shares its parent's clients, which must not be counted twice. */
	if (thread->mm && thread->mm != READ_ONCE(parent->mm))
		karena_clients_get(thread->mm, clients);
	task_unlock(thread);
}

/* The caller holds rcu_read_lock(). Returns -ESRCH unless @pid is a process. */
int karena_process_get(struct pid *pid, struct karena_process *process)
{
	struct task_struct *task = pid_task(pid, PIDTYPE_TGID);
	struct task_struct *thread;

	if (!task)
		return -ESRCH;
	thread = find_live_thread(task);
	process->task = get_task_struct(task);
	get_thread_clients(thread, &process->clients);
	/* After the clients, or those of a set-id program could get the pre-exec credentials. */
	process->cred = get_task_cred(thread);
	return 0;
}

void karena_process_put(struct karena_process *process)
{
	put_cred(process->cred);
	karena_clients_put(&process->clients);
	put_task_struct(process->task);
}

/* Whether @process is the caller, or has @cred->euid as its real, effective and saved uid. */
bool karena_process_is_owned(const struct karena_process *process, const struct cred *cred)
{
	const struct cred *target = process->cred;

	if (same_thread_group(process->task, current) && cred == current_cred())
		return true;
	return uid_eq(cred->euid, target->uid) && uid_eq(cred->euid, target->euid) &&
	       uid_eq(cred->euid, target->suid);
}
