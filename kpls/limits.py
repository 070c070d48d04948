"""The memory limit, the block size of row-wise computations, and progress bars."""

import sys
from collections.abc import Iterable

lazy from tqdm import tqdm

# Cost thresholds
MAX_BYTES = 8 * 2**30
"""The largest allocation that kpls attempts, in bytes. Raise it on a large machine."""
BLOCK_SIZE = 2**19  # float64 elements in a block that is meant to fit in the CPU cache
_PROGRESS_DELAY_SECONDS = 3  # a loop that finishes sooner shows no progress bar

_BYTES_PER_ELEMENT = 8  # float64
_BYTES_PER_GIB = 2**30


class TooLargeError(MemoryError, ValueError):
    """A computation would exceed a limit on memory or problem size."""


def fits_in_memory(element_count: float) -> bool:
    """Return whether `element_count` float64 elements take at most `MAX_BYTES`."""
    return _BYTES_PER_ELEMENT * element_count <= MAX_BYTES


def require_memory(element_count: float, description: str, remedy: str) -> None:
    """Raise `TooLargeError` if an allocation would exceed `MAX_BYTES`.

    Parameters
    ----------
    element_count : float
        The number of float64 elements that the caller is about to allocate.
    description : str
        The array or operation that needs them. It starts the error message.
    remedy : str
        A sentence that tells the user how to avoid the allocation. It ends the message.
    """
    if not fits_in_memory(element_count):
        required_gib = _BYTES_PER_ELEMENT * element_count / _BYTES_PER_GIB
        raise TooLargeError(
            f"{description} needs {required_gib:,.1f} GiB of memory, over the limit of "
            f"{MAX_BYTES / _BYTES_PER_GIB:.3g} GiB (kpls.limits.MAX_BYTES). {remedy}"
        )


def split_rows(row_count: int, column_count: int, min_rows: int = 64) -> list[slice]:
    """Return slices that partition the rows of an array into blocks of about `BLOCK_SIZE` elements.

    The array has shape (row_count, column_count). Every block but the last has `min_rows` rows or
    more, however wide the array is.
    """
    block_height = max(BLOCK_SIZE // max(column_count, 1), min_rows)
    starts = range(0, row_count, block_height)
    return [slice(start, min(start + block_height, row_count)) for start in starts]


def show_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Wrap `items` in a progress bar, titled `label`, that appears only if the loop is slow.

    `total` is the number of items, for an iterable without a length.
    """
    if sys.stderr is None:  # as under pythonw
        return items
    return tqdm(
        items, desc=label, total=total, delay=_PROGRESS_DELAY_SECONDS, leave=False, mininterval=1
    )
