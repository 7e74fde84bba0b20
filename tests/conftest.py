import gc

import pytest


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection searches all of torch, Dask and pandas.


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. A test that uses it opens a client of its own."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as opened:
        opened.wait_for_workers(2)
        yield opened
