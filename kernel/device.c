// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * karena.ko releases the idle pages of processes that use the karena allocator, and shows their
 * heaps. This file has its entry points and /dev/karena, where the offset of an mmap() selects
 * the kind of mapping. docs/module.md is the manual, and karena.h lists the other files.
 */
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "karena.h"

/* Validates an mmap() request, and changes *@flags to those of the mapping. */
static int prepare_flags(pgoff_t offset, unsigned long pages, vm_flags_t *flags)
{
	bool is_shared = *flags & VM_MAYSHARE;

	switch (offset) {
	case PHYS_PFN(KARENA_OFFSET_ARENA):
		if (is_shared)
			return -EINVAL;
		return KARENA_ARENA_FEATURES ? 0 : -ENODEV;
	case PHYS_PFN(KARENA_OFFSET_ANCHOR):
		if (!is_shared || pages != 1)
			return -EINVAL;
		*flags = (*flags & ~VM_MAYWRITE) | VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP;
		return *flags & VM_WRITE ? -EACCES : 0;
	case PHYS_PFN(KARENA_OFFSET_RESIDENT):
		*flags |= VM_MIXEDMAP | VM_DONTEXPAND | VM_DONTCOPY;
		return is_shared ? 0 : -EINVAL;
	default:
		return -EINVAL;
	}
}

/* Sets vm_ops and vm_private_data, or fails and leaves nothing to close. */
static int map_shared(const struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff == PHYS_PFN(KARENA_OFFSET_ANCHOR))
		return karena_doorbell_map(vma, (unsigned long)READ_ONCE(file->private_data));
	return karena_pinned_map(vma);
}

#ifdef KARENA_USE_MMAP_PREPARE
static int device_mapped(unsigned long start, unsigned long end, pgoff_t offset,
			 const struct file *file, void **private_data)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, start);
	int err = map_shared(file, vma);

	*private_data = vma->vm_private_data;
	return err;
}

/*
 * An arena is anonymous and keeps its file, as a private mapping of /dev/zero does. Clearing
 * @desc->vm_file is not possible: if mmap() fails later, it passes that field to fput().
 */
static int device_mmap_prepare(struct vm_area_desc *desc)
{
	static const struct vm_operations_struct initial_operations = { .mapped = device_mapped };
	vm_flags_t flags = vma_flags_to_legacy(desc->vma_flags);
	int err = prepare_flags(desc->pgoff, vma_desc_pages(desc), &flags);

	if (err)
		return err;
	desc->vma_flags = legacy_to_vma_flags(flags);
	if (flags & VM_MAYSHARE)
		desc->vm_ops = &initial_operations;
	else
		vma_desc_set_anonymous(desc);
	return 0;
}
#else
/* An arena drops its file, with which io_uring and MADV_WIPEONFORK would refuse it. */
static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	vm_flags_t flags = vma->vm_flags;
	int err = prepare_flags(vma->vm_pgoff, vma_pages(vma), &flags);

	if (err)
		return err;
	if (flags & VM_MAYSHARE) {
		vm_flags_mod(vma, flags, ~flags);
		return map_shared(file, vma);
	}
	/* Changing vm_flags would make mmap_region() try a merge, which dereferences vm_file. */
	vma_set_anonymous(vma);
	vma->vm_pgoff = PHYS_PFN(vma->vm_start);
	fput(vma->vm_file);
	vma->vm_file = NULL;
	return 0;
}
#endif

static int device_open(struct inode *inode, struct file *file)
{
	/* misc_open() has set this. It is the control block of KARENA_IOC_ATTACH, or NULL. */
	file->private_data = NULL;
	return nonseekable_open(inode, file);
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
#ifdef KARENA_USE_MMAP_PREPARE
	.mmap_prepare = device_mmap_prepare,
#else
	.mmap = device_mmap,
#endif
	.unlocked_ioctl = karena_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "karena",
	.fops = &device_operations,
	.mode = 0666,
};

static int __init karena_init(void)
{
	int err = karena_doorbell_init();

	if (err)
		return err;
	err = karena_worker_init();
	if (err)
		goto exit_doorbell;
	err = karena_proc_init();
	if (err)
		goto exit_worker;
	err = misc_register(&device);
	if (err)
		goto exit_proc;
	return 0;

exit_proc:
	karena_proc_exit();
exit_worker:
	karena_worker_exit();
exit_doorbell:
	karena_doorbell_exit();
	return err;
}

/* Every descriptor, doorbell and pinned arena holds a module reference, so none is left. */
static void __exit karena_exit(void)
{
	misc_deregister(&device);
	karena_proc_exit();
	karena_worker_exit();
	karena_doorbell_exit();
}

module_init(karena_init);
module_exit(karena_exit);

MODULE_DESCRIPTION("Reclaim and statistics for the karena allocator");
MODULE_LICENSE("Dual MIT/GPL");
