# SPDX-License-Identifier: MIT
"""A private PostgreSQL cluster on a Unix socket in a temporary directory, and its clients."""

import atexit
import contextlib
import dataclasses
import functools
import os
import pwd
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import BenchError
from .allocators import DEBIAN, Allocator
from .memory import ProcessTree, sample_pss
from .process import Child, Output, Sample, Tools, spawn

# PostgreSQL refuses to run as root.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
ROLE = "bench"
START_TIMEOUT_S = 20
POLL_INTERVAL_S = 0.01
# Lines of postmaster.pid.
PID_INDEX = 0
STATUS_INDEX = 7


@functools.cache
def find_program(name: str) -> Path:
    """The program `name` of the newest installed version."""
    paths = list(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if not paths:
        raise BenchError(f"{name} is not in /usr/lib/postgresql: run `make bench-setup`")
    return max(paths, key=lambda path: float(path.parent.parent.name))


@functools.cache
def create_cluster(setup_sql: str) -> Path:
    """Returns a directory with the cluster in data/, which is removed when the driver exits.

    `setup_sql` has one statement on each line. Only ACCOUNT and root can enter the directory.
    """
    directory = Path(tempfile.mkdtemp(prefix="bench-postgres-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    if ACCOUNT:
        os.chown(directory, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    options = ["--no-sync", "--auth=trust", f"--username={ROLE}", "--encoding=UTF8"]
    with spawn([find_program("initdb"), *options, "data"], directory, ACCOUNT):
        pass
    options = ["--single", "-F", "-D", "data", "-c", "exit_on_error=on", "postgres"]
    with spawn([find_program("postgres"), *options], directory, ACCOUNT) as backend:
        backend.stdin.write(setup_sql)
    return directory


def copy_preloads(tools: Tools, allocator: Allocator, directory: Path) -> tuple[Tools, Allocator]:
    """Copies to `directory` the files that ACCOUNT may be unable to read in a home directory."""

    def copy_file(source: Path, name: str) -> Path:
        shutil.copyfile(source, directory / name)
        (directory / name).chmod(0o755)
        return directory / name

    for name in ("measure", "verifier.so"):
        copy_file(tools / name, name)
    if allocator.library.parent != DEBIAN:
        library = copy_file(allocator.library, "malloc.so")
        allocator = dataclasses.replace(allocator, library=library)
    return Tools(directory), allocator


def wait_until_ready(directory: Path, measure_pid: int) -> int:
    """Returns the postmaster's process id."""
    deadline_s = time.monotonic() + START_TIMEOUT_S
    tree = ProcessTree(measure_pid)
    while time.monotonic() < deadline_s:
        with contextlib.suppress(FileNotFoundError, IndexError):
            lines = (directory / "data/postmaster.pid").read_text().splitlines()
            if lines[STATUS_INDEX].strip() == "ready" and int(lines[PID_INDEX]) in tree.list_pids():
                return int(lines[PID_INDEX])
        time.sleep(POLL_INTERVAL_S)
    raise BenchError(f"did not start within {START_TIMEOUT_S} s")


@dataclasses.dataclass
class Server:
    measure_pid: int  # the postmaster's parent
    directory: Path
    clients: contextlib.ExitStack
    sample: Sample  # time and memory are added once the server has exited

    def connect(self) -> Child:
        """Starts a psql, which stays connected until the server is about to stop."""
        options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-v", "ON_ERROR_STOP=1"]
        address = [f"--host={self.directory}", f"--username={ROLE}", "postgres"]
        return self.clients.enter_context(spawn([find_program("psql"), *options, *address]))


def run_query(clients: list[Child], sql: str) -> str:
    """Runs `sql`, which must return one row, on all `clients` concurrently. Returns the rows."""
    for client in clients:
        print(sql, file=client.stdin, flush=True)
    rows = [client.stdout.readline() for client in clients]
    if not all(rows):
        raise BenchError("the query returned no row")
    return "".join(rows)


@contextlib.contextmanager
def serve(tools: Tools, allocator: Allocator, setup_sql: str, *settings: str) -> Iterator[Server]:
    """Runs that have the same `setup_sql` share a cluster, and so must not modify it."""
    directory = create_cluster(setup_sql)
    tools, allocator = copy_preloads(tools, allocator, directory)
    options = ["-D", "data", "-F", "-k", str(directory), "--listen_addresses=", *settings]
    command = tools.measured(allocator, [find_program("postgres"), *options])
    with spawn(command, directory, ACCOUNT) as child:
        postmaster_pid = wait_until_ready(directory, child.pid)
        # closing() passes no exception to the clients, so only one that failed reports an error.
        client_stack = contextlib.closing(contextlib.ExitStack())
        try:
            with client_stack as clients, sample_pss(child.pid) as pss_values:
                server = Server(child.pid, directory, clients, Sample({}))
                yield server
        finally:
            # After an error too: a killed postmaster would leak its shared memory segments.
            with contextlib.suppress(ProcessLookupError):
                os.kill(postmaster_pid, signal.SIGINT)
            child.stdout.read()
    server.sample.values |= Output("", child.stderr).sample(allocator).values | pss_values
