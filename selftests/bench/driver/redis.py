# SPDX-License-Identifier: MIT
"""A private Redis server on loopback, and just enough of a client to feed it."""

import concurrent.futures
import contextlib
import dataclasses
import socket
import tempfile
from collections.abc import Iterable, Iterator

from . import MIB, BenchError
from .allocators import Allocator
from .process import TIMEOUT_S, Output, Sample, Tools, compute_checksum, spawn

LOOPBACK = "127.0.0.1"
END = "end-of-replies"


def encode(commands: Iterable[str]) -> bytes:
    """Commands whose arguments hold no spaces, in the protocol that client libraries use."""
    requests = []
    for command in commands:
        words = command.split()
        requests.append(f"*{len(words)}\r\n" + "".join(f"${len(w)}\r\n{w}\r\n" for w in words))
    return "".join(requests).encode()


@dataclasses.dataclass
class Server:
    measure_pid: int  # the server's parent
    connection: socket.socket
    sample: Sample  # time and memory are added once the server has exited

    def send(self, requests: bytes) -> bytes:
        """Pipelines the requests and returns all their replies."""
        replies = bytearray()
        with concurrent.futures.ThreadPoolExecutor(1) as sender:
            sender.submit(self.connection.sendall, requests)
            sender.submit(self.connection.sendall, encode([f"ECHO {END}"]))
            while not replies.endswith(f"{END}\r\n".encode()):
                received = self.connection.recv(MIB)
                if not received:
                    raise BenchError("Redis closed the connection")
                replies += received
        if replies.startswith(b"-") or b"\r\n-" in replies:
            raise BenchError("Redis refused a command")
        return bytes(replies)

    def checksum(self, requests: bytes) -> None:
        self.sample.checksum = compute_checksum(self.send(requests))

    def info(self) -> dict[str, str]:
        lines = self.send(encode(["INFO"])).decode().splitlines()
        return {key: value for key, _, value in (line.partition(":") for line in lines)}


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serve(tools: Tools, allocator: Allocator, *settings: str) -> Iterator[Server]:
    port = free_port()
    address = ["--bind", LOOPBACK, "--port", str(port)]
    command = tools.measured(allocator, ["redis-server", *address, "--save", "", *settings])
    with tempfile.TemporaryDirectory() as directory, spawn(command, directory) as child:
        # Once it says so, the port is known to be this server's.
        if not any("Ready to accept" in line for line in child.stdout):
            raise BenchError("did not start")
        with socket.create_connection((LOOPBACK, port), TIMEOUT_S) as connection:
            server = Server(child.pid, connection, Sample({}))
            yield server
            connection.sendall(encode(["SHUTDOWN NOSAVE"]))
    server.sample.values |= Output("", child.stderr).sample(allocator).values
