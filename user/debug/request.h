/* SPDX-License-Identifier: MIT */
/*
 * Dump requests, as `karena dump PID` sends them to a running process.
 *
 * The client listens on an abstract Unix socket, and queues REQUEST_SIGNAL with the number in the
 * socket's name, so permission to signal a process is permission to request a dump. The handler
 * connects, and writes lines of text, REQUEST_DONE, and a status byte that is 1 on success. A
 * thread ignores the signal while in_debug_runtime is set, so the client repeats it until there is
 * a connection. After a plain kill(), the text goes to the log.
 *
 * The process keeps no thread or descriptor for this.
 */
#ifndef KARENA_DEBUG_REQUEST_H
#define KARENA_DEBUG_REQUEST_H

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define REQUEST_SIGNAL 61
#define REQUEST_DONE '\0'

/* Fills @address with the socket name for @number, and returns its length. */
static inline socklen_t request_get_address(struct sockaddr_un *address, unsigned int number)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return sizeof(address->sun_family) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "karena-%x", number);
}

/*
 * @callback runs within symbolizer_run(), in a signal handler that may have interrupted any code
 * outside the debug runtime, including the core. It may use the runtime's locks and the internal
 * heap.
 */
void request_install_handler(bool (*callback)(int fd));

#endif /* KARENA_DEBUG_REQUEST_H */
