# SPDX-License-Identifier: MIT
"""Runs a command on an allocator, and checks that the allocator was the one in use.

The helper programs report on standard error, in lines of the form `@key value`.
"""

import contextlib
import dataclasses
import hashlib
import os
import pwd
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from . import BenchError
from .allocators import Allocator

TIMEOUT_S = 300
# Nothing else is inherited: a stray MALLOC_CONF would tune a peer unseen.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}

Command = Sequence[str | Path]


@dataclasses.dataclass
class Sample:
    """One run. Runs of the same case must agree on the checksum, if they have values."""

    values: dict[str, float]  # empty if the run did not complete
    checksum: str = ""
    series: list[list[float]] = dataclasses.field(default_factory=list)
    setup_id: str = ""  # see Store.setups


def compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@dataclasses.dataclass
class Output:
    stdout: str
    stderr: str

    def reported(self) -> list[list[str]]:
        lines = self.stderr.splitlines()
        return [line[1:].split(" ", 1) for line in lines if line.startswith("@") and " " in line]

    def values(self) -> dict[str, float]:
        return {key: float(value) for key, value in self.reported() if key != "owner"}

    def sample(self, allocator: Allocator) -> Sample:
        owners = {os.path.realpath(value) for key, value in self.reported() if key == "owner"}
        if owners != {os.path.realpath(allocator.library)}:
            found = ", ".join(sorted(owners)) or "an unknown place"
            raise BenchError(f"{allocator.name}: malloc came from {found}, not {allocator.library}")
        return Sample(self.values(), compute_checksum(self.stdout.encode()))


class CommandError(BenchError):
    """An error whose message already has a command line and its standard error."""


def failure(command: Command, how: str, stderr: str) -> CommandError:
    messages = [line for line in stderr.splitlines() if not line.startswith("@")]
    return CommandError("\n".join([f"{shlex.join(map(str, command))}: {how}", *messages[-10:]]))


def execute(
    command: Command,
    environment: Mapping[str, str] = ENVIRONMENT,
    timeout_s: int | None = TIMEOUT_S,
) -> Output:
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout_s,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise failure(command, str(error), "") from error
    if done.returncode:
        raise failure(command, f"exit status {done.returncode}", done.stderr)
    return Output(done.stdout, done.stderr)


@dataclasses.dataclass
class Child:
    """A command that is running under spawn()."""

    pid: int
    stdin: IO[str]
    stdout: IO[str]
    stderr: str = ""  # set once the command has exited


@contextlib.contextmanager
def spawn(
    command: Command, directory: str | Path | None = None, account: pwd.struct_passwd | None = None
) -> Iterator[Child]:
    """Runs `command` in `directory` as `account`, concurrently with the `with` block.

    After the block, closes the command's standard input and waits for exit status 0. Kills the
    command if the block raises an exception, or TIMEOUT_S after its start.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as stderr, subprocess.Popen(
        command,
        cwd=directory,
        env=ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=[] if account else None,
    ) as process:
        assert process.stdin and process.stdout
        child = Child(process.pid, process.stdin, process.stdout)
        watchdog = threading.Timer(TIMEOUT_S, process.kill)
        watchdog.start()
        try:
            yield child
            process.communicate()
            reason = f"exit status {process.returncode}" if process.returncode else ""
        except CommandError:
            raise
        except (BenchError, OSError) as error:
            reason = str(error) or repr(error)
        finally:
            watchdog.cancel()
            process.kill()
        stderr.seek(0)
        child.stderr = stderr.read()
        if reason:
            raise failure(command, reason, child.stderr)


@dataclasses.dataclass
class Tools:
    """The programs of `make bench-programs`."""

    directory: Path

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    def preload(self, allocator: Allocator) -> list[str]:
        """The NAME=VALUE words that put a program on the allocator."""
        return [f"LD_PRELOAD={self / 'verifier.so'}:{allocator.library}", *allocator.environment]

    def preloaded(self, allocator: Allocator, command: Command) -> Command:
        return ["env", *self.preload(allocator), *command]

    def measured(self, allocator: Allocator, command: Command) -> Command:
        return [self / "measure", *self.preload(allocator), *command]

    def measure(self, allocator: Allocator, command: Command) -> Sample:
        """Time and memory, and what the command itself reports. It may start with NAME=VALUE."""
        return execute(self.measured(allocator, command)).sample(allocator)

    def try_measure(self, allocator: Allocator, command: Command, timeout_ms: int) -> Sample:
        """Returns a sample without values if `command` fails or runs for over `timeout_ms`."""
        measure, *arguments = self.measured(allocator, command)
        try:
            return execute([measure, "-t", str(timeout_ms), *arguments]).sample(allocator)
        except CommandError:
            return Sample({})
