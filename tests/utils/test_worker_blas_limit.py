"""BLAS thread limits that apply to one thread reach every worker."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

from kpls.utils import parallel


def test_per_thread_blas_limit_is_set_in_each_worker(monkeypatch):
    state = threading.local()

    @contextmanager
    def set_limit(limits):
        state.limit = limits
        yield
        state.limit = None

    def get_limit(_):
        return getattr(state, "limit", None)

    blas_limit = parallel.limit_blas_threads.__self__
    process_wide_libraries = blas_limit.libraries_by_scope[0]
    per_thread_libraries = SimpleNamespace(limit=set_limit)
    monkeypatch.setattr(
        blas_limit, "libraries_by_scope", (process_wide_libraries, per_thread_libraries)
    )
    assert list(parallel.map_in_threads(get_limit, range(8))) == [1] * 8
