"""BLAS thread limits are restored, and workers inherit the parent's configuration."""

import threading

from sklearn import config_context, get_config
from threadpoolctl import threadpool_info, threadpool_limits

import kpls
from kpls.utils import parallel


def get_blas_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_overlapping_limits_restore_blas_thread_counts():
    second_entered = threading.Event()
    first_exited = threading.Event()

    def hold_second_limit():
        with parallel.limit_blas_threads():
            second_entered.set()
            first_exited.wait(timeout=10)

    with threadpool_limits(2):
        initial_counts = get_blas_thread_counts()
        thread = threading.Thread(target=hold_second_limit)
        with parallel.limit_blas_threads():
            thread.start()
            second_entered.wait(timeout=10)
        first_exited.set()
        thread.join()
        assert get_blas_thread_counts() == initial_counts


def test_workers_inherit_configuration_and_memory_limit(monkeypatch):
    def get_settings():
        return get_config()["working_memory"], kpls.limits.MAX_BYTES

    monkeypatch.setattr(kpls.limits, "MAX_BYTES", 12345)
    job_count = 2
    with config_context(working_memory=77):
        worker_settings = parallel.run_jobs(get_settings, [()] * job_count, job_count, "")
    assert worker_settings == [(77, 12345)] * job_count
