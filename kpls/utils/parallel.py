"""Parallel execution: chunks of an array on threads, and whole fits through joblib."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from numbers import Integral
from threading import Lock
from typing import Any

# Unlike joblib's, these pass scikit-learn's configuration to the workers.
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
lazy from joblib import effective_n_jobs

from .. import limits
from .validation import make_generator

# Cost thresholds
_MIN_THREADED_ITEMS = 4  # fewer items are processed in the calling thread
_THREAD_BATCH_SIZE = 32  # items per thread pool, which bounds the results held in memory
_JOBS_PER_WORKER = 4  # jobs that each worker runs between two updates of the progress bar


class PicklableLock:
    """A holder of a `threading.Lock`, named `lock`. A pickled or deep copy gets a new lock."""

    def __init__(self) -> None:
        self.lock = Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class _BlasThreadLimiter:
    """Limits BLAS to one thread, in contexts that may overlap on several threads.

    The limit of a pthreads build is process-wide, and threadpoolctl lets only the thread that set
    it restore it, so the first context does both. MKL and OpenMP builds have a limit for each
    thread, which every context sets.

    Attributes
    ----------
    lock : Lock
        Held by the context that set the process-wide limit.
    original_thread_count : int
        The number of BLAS threads before that context was entered.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.original_thread_count = 1

    @cached_property
    def libraries(self) -> ThreadpoolController:
        """The BLAS libraries that are loaded in this process."""
        return ThreadpoolController().select(user_api="blas")

    @cached_property
    def libraries_by_scope(self) -> tuple[ThreadpoolController, ThreadpoolController]:
        """The libraries whose limit is process-wide, and those whose limit is per thread."""
        process_wide_paths = []
        per_thread_paths = []
        for info in self.libraries.info():
            if info["internal_api"] == "mkl" or info.get("threading_layer") == "openmp":
                per_thread_paths.append(info["filepath"])
            else:
                process_wide_paths.append(info["filepath"])
        process_wide = self.libraries.select(filepath=process_wide_paths)
        per_thread = self.libraries.select(filepath=per_thread_paths)
        return process_wide, per_thread

    @contextmanager
    def limit_threads(self) -> Iterator[int]:
        """Limit BLAS to one thread, and yield the number of threads that it would have used.

        Idle BLAS threads busy-wait for a tenth of a second, so `map_in_threads` is faster only if
        the surrounding code does not wake them either. A BLAS that threadpoolctl does not detect,
        such as Accelerate, keeps its threads, and the yielded number is then 1.
        """
        process_wide, per_thread = self.libraries_by_scope
        with ExitStack() as stack:
            if self.lock.acquire(blocking=False):
                stack.callback(self.lock.release)
                thread_counts = (library.num_threads for library in self.libraries.lib_controllers)
                self.original_thread_count = min(thread_counts, default=1)
                if self.original_thread_count > 1:
                    stack.enter_context(process_wide.limit(limits=1))
            stack.enter_context(per_thread.limit(limits=1))
            yield self.original_thread_count


limit_blas_threads = _BlasThreadLimiter().limit_threads


def map_in_threads[S, T](function: Callable[[S], T], items: Sequence[S]) -> Iterator[T]:
    """Yield ``function(item)`` for each item in order, using as many threads as BLAS would.

    This is for chunks of an array: BLAS parallelizes products of narrow matrices poorly, and
    NumPy's other operations are single-threaded.
    """
    if len(items) < _MIN_THREADED_ITEMS:
        yield from map(function, items)
        return
    for batch in itertools.batched(items, _THREAD_BATCH_SIZE, strict=False):
        with limit_blas_threads() as worker_count, ThreadPoolExecutor(worker_count) as pool:
            # As a decorator, the context also sets the per-thread limit in each worker.
            limited_function = limit_blas_threads()(function)
            results = list(pool.map(limited_function, batch))
        yield from results


def run_jobs[T](
    job: Callable[..., T], arguments: Sequence[tuple[Any, ...]], n_jobs: int | None, label: str
) -> list[T]:
    """Call `job` once for each tuple of `arguments`. The results do not depend on `n_jobs`.

    Parameters
    ----------
    job : callable
        The function to call, possibly in another process.
    arguments : sequence of tuple
        The positional arguments of each call.
    n_jobs : int or None
        The number of joblib workers; -1 uses every core.
    label : str
        The title of the progress bar.

    Returns
    -------
    list
        The return values, in the order of `arguments`.
    """
    is_integer = isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool)
    if n_jobs is not None and (not is_integer or n_jobs == 0):
        raise ValueError(f"n_jobs must be a nonzero integer, -1 for every core, got {n_jobs!r}.")
    worker_count = effective_n_jobs(n_jobs)
    # Batches advance the progress bar under every backend, including those that cannot stream.
    batch_size = 1 if worker_count == 1 else _JOBS_PER_WORKER * worker_count
    batches = list(itertools.batched(arguments, batch_size, strict=False))
    results: list[T] = []
    with limit_blas_threads(), Parallel(n_jobs=n_jobs) as pool:
        for batch in limits.show_progress(batches, label):
            results += pool(
                delayed(_run_with_parent_config)(job, job_arguments, limits.MAX_BYTES)
                for job_arguments in batch
            )
    return results


def run_seeded_batches[T](
    job: Callable[..., T],
    run_count: int,
    batch_size: int,
    seed: Any,
    n_jobs: int | None,
    label: str,
) -> list[T]:
    """Split the runs of a simulation into batches, each with an independent random stream.

    Parameters
    ----------
    job : callable
        ``job(count, rng)`` performs `count` runs with the generator `rng`.
    run_count : int
        The total number of runs.
    batch_size : int
        The number of runs in each batch but the last.
    seed : int, generator or None
        The `random_state` from which the streams are spawned.
    n_jobs : int or None
        The number of joblib workers. It does not affect the results.
    label : str
        The title of the progress bar.

    Returns
    -------
    list
        The return value of `job` for each batch.
    """
    counts = [min(batch_size, run_count - start) for start in range(0, run_count, batch_size)]
    generators = make_generator(seed).spawn(len(counts))
    return run_jobs(job, list(zip(counts, generators, strict=True)), n_jobs, label)


def _run_with_parent_config[T](
    job: Callable[..., T], arguments: tuple[Any, ...], max_bytes: int
) -> T:
    """Call ``job(*arguments)`` in a worker, with one BLAS thread.

    This sets the worker's `limits.MAX_BYTES` to `max_bytes`, the parent process's memory limit.
    """
    limits.MAX_BYTES = max_bytes
    with limit_blas_threads():  # BLAS rounds differently on different numbers of threads
        return job(*arguments)
