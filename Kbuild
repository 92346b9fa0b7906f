# SPDX-License-Identifier: GPL-2.0 OR MIT
# karena.ko. KARENA_NO_ZAP=1 builds it as for a kernel that exports no zap function, and
# KARENA_NO_ARENA=1 as for one that bars drivers from making anonymous mappings.

obj-m := karena.o
karena-y := $(addprefix kernel/, client.o device.o doorbell.o ioctl.o pinned.o proc.o reclaim.o \
	remote_mm.o shrinker.o stats.o worker.o)

# Distributions backport interfaces and choose their own exports, so kernel/compat.h tests these
# probes and never the kernel's version. Each defines KARENA_HAVE_$(1).
karena-export = $(shell grep -sqw $(2) $(objtree)/Module.symvers && echo -DKARENA_HAVE_$(1))
karena-header = $(shell grep -sqzE '$(3)' $(srctree)/include/linux/$(2) && echo -DKARENA_HAVE_$(1))

ccflags-y := -I$(src)/include -I$(src)/kernel \
	$(if $(filter 1,$(KARENA_NO_ZAP)),-DKARENA_NO_ZAP) \
	$(if $(filter 1,$(KARENA_NO_ARENA)),-DKARENA_NO_ARENA) \
	$(call karena-export,ZAP_VMA_RANGE,zap_vma_range) \
	$(call karena-export,ZAP_PAGE_RANGE_SINGLE,zap_page_range_single) \
	$(call karena-export,ZAP_PAGE_RANGE,zap_page_range) \
	$(call karena-export,SHRINKER_ALLOC,shrinker_alloc) \
	$(call karena-export,LIST_LRU_ADD_OBJ,list_lru_add_obj) \
	$(call karena-header,LRU_WALK_LOCK,list_lru.h,list_lru_walk_cb[^;{]*spinlock_t) \
	$(call karena-header,MIGRATE_COMPOUND,migrate.h,MIGRATE_VMA_SELECT_COMPOUND) \
	$(call karena-header,GUP_VMAS,mm.h,long get_user_pages_remote[^;]*vmas) \
	$(call karena-header,MM_FLAGS_TEST,mm.h,bool mm_flags_test) \
	$(call karena-header,VM_FLAGS_MOD,mm.h,void vm_flags_mod) \
	$(call karena-header,VM_OPS_MAPPED,mm.h,int .\*mapped) \
	$(call karena-header,DESC_SET_ANONYMOUS,mm.h,void vma_desc_set_anonymous) \
	$(call karena-header,LEGACY_VMA_FLAGS,mm_types.h,legacy_to_vma_flags) \
	$(call karena-header,MM_RSS_STAT,mm_types_task.h,struct mm_rss_stat) \
	$(call karena-header,ACCOUNT_RECLAIMED,swap.h,void mm_account_reclaimed_pages)
