from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import scipy.linalg  # noqa: F401  (it brings a second BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from sihd.algorithms.numeric.threads import one_blas_thread


def threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def _a_host_with_two_threads():
    with threadpool_limits(2, "blas"):
        if threads() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        yield


def test_the_hosts_setting_returns_after_nested_uses_and_an_error():
    with pytest.raises(KeyError), one_blas_thread():
        with one_blas_thread():
            assert threads() == {1}
        assert threads() == {1}
        raise KeyError
    assert threads() == {2}


def test_the_last_to_leave_restores_it_though_another_thread_came_first():
    with ThreadPoolExecutor(1) as other, ExitStack() as theirs:
        other.submit(theirs.enter_context, one_blas_thread()).result()
        assert other.submit(threads).result() == {1}
        with one_blas_thread():
            other.submit(theirs.close).result()
            assert threads() == {1}
        assert threads() == {2}
