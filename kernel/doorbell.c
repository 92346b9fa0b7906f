// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The doorbell: one read-only page whose mapping owns a client. It follows fork() with no system
 * call, ends with the address space, and pins the module through its file. The first read after
 * the worker has zapped the page faults, and wakes the worker.
 */
#include "karena.h"

/* Zeroed, and shared by all doorbells. */
static struct page *doorbell_page;

static struct karena_client *attach_client(struct vm_area_struct *vma, u64 control_block, gfp_t gfp)
{
	struct karena_client *client = karena_client_create(vma, control_block, gfp);

	if (client)
		karena_worker_attach(client);
	vma->vm_private_data = client;
	return client;
}

/* Called by fork(), with both mmap locks held for writing, and by mremap(). It cannot fail. */
static void doorbell_open(struct vm_area_struct *vma)
{
	struct karena_client *parent = vma->vm_private_data, *child;

	/* The copy that mremap() makes has no client, and doorbell_mremap() then refuses it. */
	if (!parent || parent->mm == vma->vm_mm) {
		vma->vm_private_data = NULL;
		return;
	}
	child = attach_client(vma, parent->control_block, GFP_KERNEL_ACCOUNT | __GFP_NOFAIL);
	/* The child inherits idle pages, and the doorbell's PTE if there is one. */
	karena_worker_wake(child);
}

static void doorbell_close(struct vm_area_struct *vma)
{
	struct karena_client *client = vma->vm_private_data;

	if (!client)
		return;
	karena_worker_detach(client);
	karena_client_detach(client);
}

static int doorbell_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

static vm_fault_t doorbell_fault(struct vm_fault *fault)
{
	struct vm_area_struct *vma = fault->vma;
	vm_fault_t result = vmf_insert_pfn(vma, fault->address, page_to_pfn(doorbell_page));

	if (vma->vm_private_data)
		karena_worker_wake(vma->vm_private_data);
	return result;
}

static const struct vm_operations_struct doorbell_operations = {
	.open = doorbell_open,
	.close = doorbell_close,
	.mremap = doorbell_mremap,
	.fault = doorbell_fault,
};

/* The caller holds mmap_lock for writing, so no client is added meanwhile. */
static int check_new_client(struct mm_struct *mm, u64 control_block)
{
	struct karena_clients clients;
	unsigned int i;
	int err;

	karena_clients_get(mm, &clients);
	err = clients.count == KARENA_MAX_HEAPS ? -ENOSPC : 0;
	for (i = 0; i < clients.count; i++)
		if (clients.client[i]->control_block == control_block)
			err = -EEXIST;
	karena_clients_put(&clients);
	return err;
}

int karena_doorbell_map(struct vm_area_struct *vma, u64 control_block)
{
	int err = control_block ? check_new_client(vma->vm_mm, control_block) : -ENXIO;

	if (err)
		return err;
	if (!attach_client(vma, control_block, GFP_KERNEL_ACCOUNT))
		return -ENOMEM;
	vma->vm_ops = &doorbell_operations;
	return 0;
}

int karena_doorbell_init(void)
{
	doorbell_page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return doorbell_page ? 0 : -ENOMEM;
}

void karena_doorbell_exit(void)
{
	__free_page(doorbell_page);
}
