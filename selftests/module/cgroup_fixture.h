/* SPDX-License-Identifier: MIT */
/* An empty cgroup, and a client outside it with no pages yet and a delay that never runs out. */
#ifndef SELFTESTS_MODULE_CGROUP_FIXTURE_H
#define SELFTESTS_MODULE_CGROUP_FIXTURE_H

#include "module/module.h"

#define BYTES (32 * MIB)

FIXTURE(cgroup)
{
	struct fake_client client;
};

FIXTURE_SETUP(cgroup)
{
	cgroup_create(0);
	self->client = client_prepare(BYTES, NEVER_MS);
	client_attach(&self->client);
}

FIXTURE_TEARDOWN(cgroup)
{
	cgroup_remove();
}

#endif /* SELFTESTS_MODULE_CGROUP_FIXTURE_H */
