"""Measurement and formatting of run times and peak memory."""

import time
import tracemalloc
from typing import NamedTuple

from common import print_row

# Cost thresholds
# A job that takes at least this many seconds is timed only once.
SINGLE_RUN_SECONDS = 10


class RunProfile(NamedTuple):
    """The wall-clock time of one call, and the peak of the memory that it allocated."""

    seconds: float
    peak_bytes: int


def measure_seconds(job, budget_seconds=1.5):
    """Call `job()` until `budget_seconds` have elapsed, and return the shortest time.

    The job runs at least twice, unless its first run takes `SINGLE_RUN_SECONDS` or more.
    """
    times = []
    while sum(times) < budget_seconds or (len(times) < 2 and sum(times) < SINGLE_RUN_SECONDS):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def profile_run(job):
    """Call `job()` once under tracemalloc, and return its `RunProfile`."""
    tracemalloc.start()
    start = time.perf_counter()
    job()
    seconds = time.perf_counter() - start
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return RunProfile(seconds, peak_bytes)


def format_duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def print_comparison(job_name, seconds, peer_name, peer_seconds, max_ratio):
    """Print a table row that compares the time of kpls with that of a peer.

    The target is met if `seconds / peer_seconds` is at most `max_ratio`. With `max_ratio=None`
    there is no target, and its two cells are empty.
    """
    ratio = seconds / peer_seconds
    target_cells = ["", ""]
    if max_ratio is not None:
        target_cells = [f"{max_ratio:.3g}", "yes" if ratio <= max_ratio else "**no**"]
    print_row(
        job_name,
        format_duration(seconds),
        peer_name,
        format_duration(peer_seconds),
        f"{ratio:.3g}",
        *target_cells,
    )


def print_time_limit(job_name, seconds, limit_seconds):
    """Print a table row whose target is an absolute time limit instead of a peer's time."""
    print_comparison(job_name, seconds, "limit", limit_seconds, max_ratio=1)
