# SPDX-License-Identifier: MIT
"""The allocators under comparison, and how each is put into a process."""

import dataclasses
import enum
import sysconfig
from pathlib import Path

from . import BenchError

DEBIAN = Path("/usr/lib") / str(sysconfig.get_config_var("MULTIARCH"))


class Role(enum.Enum):
    PEER = enum.auto()  # the targets are set against these
    OURS = enum.auto()  # a build of karena: measured afresh even with --reuse
    REFERENCE = enum.auto()  # shown, but no rival


@dataclasses.dataclass(frozen=True)
class Allocator:
    name: str
    library: Path
    role: Role = Role.PEER
    environment: tuple[str, ...] = ()

    def variant(self, name: str, *environment: str) -> "Allocator":
        return dataclasses.replace(self, name=name, environment=self.environment + environment)

    def with_options(self, name: str, options: str) -> "Allocator":
        """A build of karena with more KARENA_OPTIONS, which override those it has."""
        before = [item for item in self.environment if item.startswith("KARENA_OPTIONS=")]
        return self.variant(name, (before[-1] + "," if before else "KARENA_OPTIONS=") + options)


# glibc is preloaded like the rest, or Debian's Redis would use the jemalloc that it links to.
GLIBC = Allocator("glibc", DEBIAN / "libc.so.6")
JEMALLOC = Allocator("jemalloc", DEBIAN / "libjemalloc.so.2")
TCMALLOC = Allocator("tcmalloc", DEBIAN / "libtcmalloc_minimal.so.4")
MIMALLOC = Allocator("mimalloc", DEBIAN / "libmimalloc.so.2")
DEBIAN_PEERS = [GLIBC, JEMALLOC, TCMALLOC, MIMALLOC]


def add_jemalloc_variant(allocators: list[Allocator], name: str, options: str) -> list[Allocator]:
    """Inserts jemalloc with MALLOC_CONF=`options` after jemalloc, if that is in `allocators`."""
    variant = JEMALLOC.variant(name, f"MALLOC_CONF={options}")
    return [a for each in allocators for a in ([each, variant] if each == JEMALLOC else [each])]


def with_eager_jemalloc(allocators: list[Allocator]) -> list[Allocator]:
    """Adds jemalloc as it is set up by those who want idle memory back."""
    options = "background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0"
    return add_jemalloc_variant(allocators, "jemalloc-1s", options)


def parse(specification: str, role: Role) -> Allocator:
    name, _, path = specification.partition("=")
    if not name or not path:
        raise BenchError(f"{specification!r} is not NAME=PATH")
    return Allocator(name, Path(path).expanduser().resolve(), role)
