// SPDX-License-Identifier: MIT
#include "debug/request.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arena/os.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/runtime/context.h"
#include "debug/runtime/output.h"

static bool (*write_response)(int fd);

/* Any process can bind the name, so the peer's pid must be that of the signal's sender. */
static int connect_to_client(const siginfo_t *info)
{
	struct sockaddr_un address;
	socklen_t address_bytes = request_get_address(&address, info->si_value.sival_int);
	int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct ucred peer;
	socklen_t peer_bytes = sizeof(peer);

	if (fd < 0)
		return -1;
	if (!syscall(SYS_connect, fd, &address, address_bytes) &&
	    !syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) &&
	    peer.pid == info->si_pid)
		return fd;
	os_close(fd);
	return -1;
}

/* Buffers the response in a memfd, so that a slow or dead client cannot block the callback. */
static void send_response(int fd)
{
	int buffer_fd = (int)syscall(SYS_memfd_create, "karena", MFD_CLOEXEC);
	char trailer[2] = { REQUEST_DONE }, buffer[4096];
	struct timeval timeout = { .tv_sec = 2 };
	long bytes;

	if (buffer_fd < 0)
		return;
	trailer[1] = write_response(buffer_fd);
	output_write(buffer_fd, trailer, sizeof(trailer));
	syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	for (off_t offset = 0;
	     (bytes = syscall(SYS_pread64, buffer_fd, buffer, sizeof(buffer), offset)) > 0;
	     offset += bytes)
		if (syscall(SYS_sendto, fd, buffer, bytes, MSG_NOSIGNAL, NULL, 0) != bytes)
			break;
	os_close(buffer_fd);
}

static void serve_request(void *argument)
{
	const siginfo_t *info = argument;
	int fd;

	if (info->si_code != SI_QUEUE)
		return (void)write_response(output_get_log_fd());
	fd = connect_to_client(info);
	if (fd < 0)
		return;
	send_response(fd);
	os_close(fd);
}

static void handle_signal(int signal, siginfo_t *info, void *context)
{
	(void)signal;
	(void)context;
	if (!in_debug_runtime)
		symbolizer_run(serve_request, info);
}

void request_install_handler(bool (*callback)(int fd))
{
	struct sigaction action = { .sa_sigaction = handle_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART };

	write_response = callback;
	sigaction(REQUEST_SIGNAL, &action, NULL);
}
