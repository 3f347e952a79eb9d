"""What is measured, and one run of one library under loop.c."""

import os
import struct
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

COLLECTIVES = ("all_reduce", "all_reduce_in_place", "all_to_all", "all_gather", "reduce_scatter")
MOST_RANKS = 128
MOST_BYTES = 4 << 30  # MPI counts in ints
FLOAT_BYTES, PAGE = 4, 4096


class Failure(Exception):
    """Ends the comparison with its message."""


@dataclass(frozen=True)
class Layout:
    name: str  # shm, net or crowded
    ranks: int
    cpus: tuple[int, ...]
    sizes: tuple[int, ...]

    @property
    def is_crowded(self) -> bool:
        return self.ranks > len(self.cpus)

    @property
    def title(self) -> str:
        title = f"{'TCP on loopback' if self.name == 'net' else 'Shared memory'}, {self.ranks} ranks"
        return f"{title} on {len(self.cpus)} CPU{'s' * (len(self.cpus) > 1)}" if self.is_crowded else title


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    command: Callable[[Layout], list[str]]  # starts all ranks, once the job's path is appended
    environment: Callable[[Layout], dict[str, str]]
    bears_crowds: bool = True


@dataclass(frozen=True)
class Method:
    collectives: tuple[str, ...]
    seconds_per_case: float
    library_memory: bool
    timeout: float

    def cases(self, layout: Layout) -> list[tuple[str, int]]:
        return [(collective, size) for collective in self.collectives for size in layout.sizes]


def usable_cpus() -> list[int]:
    """Those that this process may use, with one of each core before any second."""

    def is_second(cpu: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.exists() and int(siblings.read_text().replace("-", ",").split(",")[0]) != cpu

    return sorted(sorted(os.sched_getaffinity(0)), key=is_second)


def block_count(collective: str, size: int, ranks: int) -> int:
    """A size is the larger buffer's, rounded down to whole blocks of at least one float."""
    return max(1, size // FLOAT_BYTES // (1 if collective.startswith("all_reduce") else ranks))


def describe_job(method: Method, layout: Layout) -> bytes:
    """The struct job of loop.c."""
    cases = method.cases(layout)
    numbers = [layout.ranks, int(method.seconds_per_case * 1e9), method.library_memory, len(layout.cpus), len(cases)]
    numbers += [*layout.cpus, *[0] * (MOST_RANKS - len(layout.cpus))]
    for collective, size in cases:
        numbers += [COLLECTIVES.index(collective), block_count(collective, size, layout.ranks), 0]
    return bytes(PAGE) + struct.pack(f"{len(numbers)}q", *numbers)


def read_microseconds(job: bytes, cases: int) -> list[float]:
    case = struct.Struct("3q")
    return [picoseconds / 1e6 for _, _, picoseconds in case.iter_unpack(job[-cases * case.size :])]


def loopback_bytes() -> int:
    lines = (line.replace(":", " ").split() for line in Path("/proc/net/dev").read_text().splitlines())
    return next(int(fields[1]) for fields in lines if fields[0] == "lo")


def run_job(command: list[str], environment: dict[str, str], timeout: float) -> None:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        launcher = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            problem = f"exited with {launcher.returncode}" if launcher.wait(timeout) else ""
        except subprocess.TimeoutExpired:
            problem = f"took more than --timeout, {timeout:g} s"
        finally:
            launcher.terminate()  # it ends its ranks
            try:
                launcher.wait(10)
            except subprocess.TimeoutExpired:
                launcher.kill()
        if problem:
            log.seek(0)
            raise Failure(f"{problem}:\n{log.read()[-4000:]}")


def measure(library: Library, layout: Layout, method: Method) -> list[float]:
    """The median microseconds of each of the method's cases."""
    with tempfile.TemporaryDirectory(prefix="weft-compare-", dir="/dev/shm") as folder:
        job = Path(folder, "job")
        job.write_bytes(describe_job(method, layout))
        before = loopback_bytes()
        run_job([*library.command(layout), str(job)], os.environ | library.environment(layout), method.timeout)
        times = read_microseconds(job.read_bytes(), len(method.cases(layout)))
    if not all(times):
        raise Failure("ended without its times")
    if layout.name == "net" and loopback_bytes() - before < max(layout.sizes):
        raise Failure("did not send its data over TCP, so its times are not comparable")
    return times
