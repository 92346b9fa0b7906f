# SPDX-License-Identifier: MIT
"""Describes the conditions of a measurement. They are saved with it, and head the results page."""

import contextlib
import dataclasses
import datetime
import functools
import os
import re
from pathlib import Path

from . import REPOSITORY, BenchError
from .allocators import Allocator, Role
from .process import Command, Tools, compute_checksum, execute
from .store import Setup

THP_DIRECTORY = Path("/sys/kernel/mm/transparent_hugepage")
LIBRARY_SOURCES = ["user", "include"]
UNKNOWN = "unknown"


@functools.cache
def read_cpu_field(name: str) -> str:
    field = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return field[1] if field else ""


def read_thp_setting(name: str) -> str:
    path = THP_DIRECTORY / name
    selected = re.search(r"\[(.*)\]", path.read_text()) if path.exists() else None
    return f"`{name}={selected[1]}`" if selected else f"`{name}` {UNKNOWN}"


def describe_processor() -> str:
    parts = [read_cpu_field("model name") or os.uname().machine]
    if family := read_cpu_field("cpu family"):
        parts[0] += f" (family {family}, model {read_cpu_field('model')})"
    if "hypervisor" in read_cpu_field("flags").split():
        parts.append("in a virtual machine")
    return ", ".join(parts)


@functools.cache
def describe_host() -> Setup:
    return {
        "processor": describe_processor(),
        "cores": f"{len(os.sched_getaffinity(0))} of {os.cpu_count()}",
        "kernel": f"Linux {os.uname().release}",
        "transparent huge pages": ", ".join(map(read_thp_setting, ["enabled", "defrag"])),
        "emulation": "QEMU TCG" if "QEMU TCG" in read_cpu_field("model name") else "none",
    }


def describe_guest() -> Setup:
    """The condition for KVM is that of choose_processor() in scripts/vm."""
    flags = read_cpu_field("flags").split()
    has_kvm = os.access("/dev/kvm", os.W_OK) and ("vmx" in flags or "svm" in flags)
    return {
        "kernel": "the guest's, named above each table",
        "emulation": "none, in a KVM guest" if has_kvm else "QEMU TCG",
    }


def read_compiler(library: Path) -> str:
    """From the .comment section, where the C runtime's objects may add their own compiler."""
    pattern = rb"(?<=\0)(?:GCC: \(.*?\) [\d.]+|[\w ]*clang version [\d.]+)"
    names = (name.decode().replace(":", "") for name in re.findall(pattern, library.read_bytes()))
    return " and ".join(dict.fromkeys(names)) or UNKNOWN


def describe_commit() -> str:
    """The last commit that changed the library's sources, or "" outside a git checkout."""
    with contextlib.suppress(BenchError):
        git: Command = ["git", "-C", REPOSITORY, "--no-optional-locks"]
        commit = execute([*git, "log", "-1", "--format=%h", "--", *LIBRARY_SOURCES]).stdout.strip()
        changes = execute([*git, "status", "--porcelain", "--", *LIBRARY_SOURCES]).stdout
        return f"commit {commit}" + (" with uncommitted changes" if changes else "")
    return ""


@dataclasses.dataclass
class Provenance:
    tools: Tools
    build: Path
    karena: Allocator
    others: list[Allocator]  # the peers, and the other builds of karena
    setups: dict[Allocator, Setup] = dataclasses.field(default_factory=dict)

    def query_version(self, allocator: Allocator) -> list[str]:
        """The lines of tools/version.c, or none if it fails."""
        variables = [f"LD_PRELOAD={allocator.library}", *allocator.environment]
        with contextlib.suppress(BenchError):
            output = execute(["env", *variables, self.tools / "version", allocator.library])
            return output.stdout.splitlines()
        return []

    def describe_version(self, allocator: Allocator) -> str:
        lines = self.query_version(allocator)
        # jemalloc appends the output of git describe.
        version = re.sub(r"-\d+-g[0-9a-f]+$", "", lines[0]) if lines else f"version {UNKNOWN}"
        if allocator.role != Role.OURS:
            return version
        is_built_here = allocator.library == (self.build / "libkarena.so").resolve()
        digest = f"SHA-256 {compute_checksum(allocator.library.read_bytes())}"
        return f"{version}, {is_built_here and describe_commit() or digest}"

    def describe_karena(self) -> Setup:
        lines = self.query_version(self.karena)
        return {
            "karena": self.describe_version(self.karena),
            "compiler": read_compiler(self.karena.library),
            "backend": f"`{lines[1]}`" if len(lines) > 1 else UNKNOWN,
            "options": " ".join(f"`{item}`" for item in self.karena.environment) or "defaults",
        }

    def describe_allocator(self, allocator: Allocator) -> Setup:
        """A variant is described as the allocator that it was derived from."""
        others = [a for a in self.others if a.library == allocator.library]
        is_other = allocator.role == Role.PEER or allocator in others
        described = next(iter(others), allocator) if is_other else self.karena
        if described not in self.setups:
            self.setups[described] = (
                {described.name: self.describe_version(described)}
                if is_other
                else self.describe_karena()
            )
        return self.setups[described]

    def describe_setup(self, allocator: Allocator, is_in_guest: bool) -> Setup:
        setup = {} if allocator.role == Role.REFERENCE else dict(self.describe_allocator(allocator))
        if is_in_guest and "backend" in setup:
            setup["backend"] = "`device`, unless a column says `mmap`"
        machine = describe_guest() if is_in_guest else describe_host()
        return setup | machine | {"date": datetime.date.today().isoformat()}
