import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from samples import plane
from threadpoolctl import threadpool_info, threadpool_limits

from steadfit import RobustRegressor
from steadfit.core import blocks
from steadfit.core.threads import map_in_threads, one_blas_thread


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("This BLAS has no count of threads to set.")
        yield


def test_results_keep_their_order_when_the_first_ends_last():
    second_is_done = threading.Event()

    def square(number):
        assert number > 0 or second_is_done.wait(30)
        second_is_done.set()
        return number**2

    assert list(map_in_threads(square, range(20), 8)) == [number**2 for number in range(20)]


def test_a_limit_on_blas_is_obeyed():
    with threadpool_limits(1):
        used = set(map_in_threads(lambda _: threading.get_ident(), range(20), 8))
    assert used == {threading.get_ident()}


def test_blas_gets_its_threads_back_after_an_error():
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda number: 1 / (number - 9), range(20), 8))
    assert blas_threads() == {2}


def test_a_fit_does_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 64)
    X, y, _ = plane(600)
    shared = RobustRegressor().fit(X, y)
    with threadpool_limits(1):
        alone = RobustRegressor().fit(X, y)
    assert_array_equal(shared.coef_, alone.coef_)
    assert_array_equal(shared.weights_, alone.weights_)


def test_blas_gets_its_threads_back_when_limits_overlap():
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == {2}
