// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The ioctls of /dev/karena. docs/module.md lists their errors. */
#include <linux/cred.h>
#include <linux/pagemap.h>
#include <linux/uaccess.h>

#include "karena.h"

/* A trim may take this many steps, and this many more for each page that the process holds. */
#define TRIM_BASE_STEPS 65536
#define TRIM_STEPS_PER_PAGE 2

static int ioctl_version(struct karena_version __user *to)
{
	const struct karena_version version = {
		.abi_version = KARENA_ABI_VERSION,
		.features = KARENA_FEATURE_RESIDENT | KARENA_ARENA_FEATURES |
			    (KARENA_CAN_ZAP ? KARENA_FEATURE_RECLAIM : 0),
	};

	return copy_to_user(to, &version, sizeof(version)) ? -EFAULT : 0;
}

static int ioctl_attach(struct file *file, const struct karena_attach __user *from)
{
	struct karena_attach attach;

	if (copy_from_user(&attach, from, sizeof(attach)))
		return -EFAULT;
	if (attach.abi_version != KARENA_ABI_VERSION)
		return -EPROTO;
	if (attach.flags || !IS_ALIGNED(attach.root, sizeof(u64)))
		return -EINVAL;
	if (!attach.root ||
	    fault_in_readable(u64_to_user_ptr(attach.root), sizeof(struct karena_header)))
		return -EFAULT;
	return cmpxchg(&file->private_data, NULL, (void *)attach.root) ? -EBUSY : 0;
}

static int check_range(struct mm_struct *mm, const struct karena_range *range)
{
	unsigned long address = range->start, end;

	if (!PAGE_ALIGNED(range->start | range->bytes) ||
	    check_add_overflow(address, (unsigned long)range->bytes, &end))
		return -EINVAL;
	while (address < end) {
		struct vm_area_struct *vma = vma_lookup(mm, address);

		if (!vma)
			return -ENOMEM;
		if (!karena_may_zap(vma))
			return -EPERM;
		address = vma->vm_end;
	}
	return 0;
}

static unsigned long zap_range(struct mm_struct *mm, const struct karena_range *range)
{
	unsigned long address = range->start, end = address + range->bytes, pages = 0;

	while (address < end) {
		struct vm_area_struct *vma = vma_lookup(mm, address);

		pages += karena_zap(vma, address, min(end, vma->vm_end), false);
		address = vma->vm_end;
		cond_resched();
	}
	return pages;
}

/* mmap_lock is held across the checks and the zaps, so one invalid range releases nothing. */
static long release_ranges(struct mm_struct *mm, const struct karena_range *ranges, u32 count)
{
	long pages = 0;
	int err = mmap_read_lock_killable(mm);
	u32 i;

	if (err)
		return err;
	for (i = 0; i < count && !err; i++) {
		err = check_range(mm, &ranges[i]);
		cond_resched();
	}
	for (i = 0; i < count && !err; i++) {
		pages += zap_range(mm, &ranges[i]);
		if (fatal_signal_pending(current))
			err = -EINTR;
	}
	mmap_read_unlock(mm);
	return err ?: pages;
}

static int ioctl_release(const struct karena_release __user *from)
{
	struct karena_release release;
	struct karena_range *ranges;
	struct karena_clients clients;
	long pages;

	if (copy_from_user(&release, from, sizeof(release)))
		return -EFAULT;
	if (release.flags)
		return -EINVAL;
	if (release.count > KARENA_MAX_RANGES)
		return -E2BIG;
	ranges = vmemdup_user(u64_to_user_ptr(release.ranges), release.count * sizeof(*ranges));
	if (IS_ERR(ranges))
		return PTR_ERR(ranges);

	/* The process has one row, so any of its clients can hold the count. */
	karena_clients_get(current->mm, &clients);
	if (clients.count)
		karena_client_sample_peak(clients.client[0]);
	pages = release_ranges(current->mm, ranges, release.count);
	if (clients.count && pages > 0)
		atomic64_add(pages, &clients.client[0]->released_pages);
	karena_clients_put(&clients);
	kvfree(ranges);
	return min(pages, 0L);
}

static int copy_stats(const struct karena_clients *clients, struct karena_heap_stats __user *to)
{
	struct karena_snapshot *snapshot = kvmalloc_obj(*snapshot, GFP_KERNEL_ACCOUNT);
	int err;

	if (!snapshot)
		return -ENOMEM;
	karena_snapshot_init(snapshot);
	karena_snapshot_read(snapshot, clients);
	err = copy_to_user(to, &snapshot->stats, sizeof(*to)) ? -EFAULT : 0;
	kvfree(snapshot);
	return err;
}

static int ioctl_stats(struct karena_heap_stats __user *to)
{
	struct karena_clients clients;
	int err;

	karena_clients_get(current->mm, &clients);
	err = clients.count ? copy_stats(&clients, to) : -ENOENT;
	karena_clients_put(&clients);
	return err;
}

/* Returns the pages released. A client that is detached meanwhile is not an error. */
static long trim_clients(const struct karena_clients *clients)
{
	struct karena_scan scan = { .goal = KARENA_SCAN_ALL };
	unsigned int i;

	if (!clients->count)
		return -ENOENT;
	for (i = 0; i < clients->count; i++) {
		struct karena_client *client = clients->client[i];
		const struct karena_remote_mm remote = { client->mm, KARENA_WAIT_LOCKS };
		struct karena_cursor cursor = {};
		int err;

		scan.cursor = &cursor;
		scan.budget_steps = TRIM_BASE_STEPS +
				    TRIM_STEPS_PER_PAGE * karena_count_anonymous_pages(client->mm);
		err = karena_reclaim_scan(client, &scan, &remote);
		if (err && err != -ESRCH)
			return err == -EINTR ? err : -EAGAIN;
	}
	return scan.skipped_pages ? -EAGAIN : scan.released_pages;
}

static long trim_process(pid_t pid)
{
	struct karena_process process;
	long result;

	rcu_read_lock();
	result = karena_process_get(pid ? find_vpid(pid) : task_tgid(current), &process);
	rcu_read_unlock();
	if (result)
		return result;
	if (karena_process_is_owned(&process, current_cred()) ||
	    ns_capable(process.cred->user_ns, CAP_KILL))
		result = trim_clients(&process.clients);
	else
		result = -EPERM;
	karena_process_put(&process);
	return result;
}

static int ioctl_trim(struct karena_trim __user *user)
{
	struct karena_trim trim;
	long pages;

	if (copy_from_user(&trim, user, sizeof(trim)))
		return -EFAULT;
	if (trim.flags || trim.pid < 0)
		return -EINVAL;
	/* Fail for an unwritable @user before any page is released. */
	if (fault_in_safe_writeable((char __user *)user, sizeof(*user)))
		return -EFAULT;
	pages = trim_process(trim.pid);
	if (pages < 0)
		return pages;
	return put_user((u64)pages << PAGE_SHIFT, &user->released_bytes);
}

long karena_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *user = (void __user *)argument;

	switch (command) {
	case KARENA_IOC_VERSION:
		return ioctl_version(user);
	case KARENA_IOC_ATTACH:
		return ioctl_attach(file, user);
	case KARENA_IOC_RELEASE:
		return KARENA_CAN_ZAP ? ioctl_release(user) : -EOPNOTSUPP;
	case KARENA_IOC_STATS:
		return ioctl_stats(user);
	case KARENA_IOC_TRIM:
		return KARENA_CAN_ZAP ? ioctl_trim(user) : -EOPNOTSUPP;
	default:
		return -ENOTTY;
	}
}
