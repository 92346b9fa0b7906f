// SPDX-License-Identifier: MIT
/* The module's tracepoints. */
#include "module/module.h"

#define TRACEFS "/sys/kernel/tracing/"
#define BYTES MIB
#define TEXT_BYTES 256

FIXTURE(tracing)
{
	struct fake_client client;
};

/*
 * Enabling an event patches its call sites, which QEMU can get wrong while another CPU runs them.
 * So no client exists at that time, and record-cmd, which patches the scheduler, is off.
 */
FIXTURE_SETUP(tracing)
{
	SKIP_UNLESS_GUEST();
	if (access(TRACEFS "events", F_OK))
		SKIP(return, "tracefs is not mounted");
	WAIT_UNTIL(!read_total("anchors"));
	write_text(TRACEFS "options/record-cmd", "0");
	write_text(TRACEFS "trace", "");
	write_text(TRACEFS "events/karena/enable", "1");
	cgroup_create(0);
	cgroup_enter();
	self->client = client_create(BYTES, NEVER_MS);
}

FIXTURE_TEARDOWN(tracing)
{
	client_destroy(&self->client);
	cgroup_remove();
	wait_for_idle_worker();
	write_text(TRACEFS "events/karena/enable", "0");
	write_text(TRACEFS "options/record-cmd", "1");
}

/* Counts the records of @event that contain @text. */
static int count_events(const char *event, const char *text)
{
	FILE *file = fopen(TRACEFS "trace", "r");
	char line[TEXT_BYTES];
	int count = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		count += strstr(line, event) && strstr(line, text);
	fclose(file);
	return count;
}

static int count_cgroup_events(const char *event, char terminator)
{
	char text[TEXT_BYTES];

	snprintf(text, sizeof(text), "cgroup=%lu%c", cgroup_get_id(), terminator);
	return count_events(event, text);
}

TEST_F(tracing, a_wake_up_a_scan_a_release_and_a_shrinker_call_are_traced)
{
	struct fake_client *client = &self->client;
	char range[TEXT_BYTES];

	client_mark_idle(client, 0, client->pages);
	EXPECT_EQ(1, count_cgroup_events("karena_wake:", '\n'));
	WAIT_UNTIL((cgroup_reclaim(PAGE_BYTES), !resident_pages(client->start, BYTES)));
	snprintf(range, sizeof(range), "start=%p bytes=%ld ", (void *)client->start, BYTES);
	WAIT_UNTIL(count_events("karena_release:", range) == 1);
	WAIT_UNTIL(count_cgroup_events("karena_shrink:", ' '));
	client->root->delay_ms = SOON_MS;
	WAIT_UNTIL(count_events("karena_scan:", "goal=age released_pages=0 result=0"));
}

/* The child's client is created before fork() has moved the child out of the root cgroup. */
TEST_F(tracing, a_forked_child_starts_in_the_cgroup_of_its_parent)
{
	pid_t child = fork_child();

	if (!child)
		_exit(0);
	ASSERT_EQ(0, wait_for(child));
	EXPECT_EQ(1, count_events("karena_wake:", ""));
	EXPECT_EQ(1, count_cgroup_events("karena_wake:", '\n'));
}

TEST_HARNESS_MAIN
