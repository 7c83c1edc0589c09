import dask
import pytest


@pytest.fixture(autouse=True)
def _one_thread():
    """Tests that want a cluster name its client."""
    with dask.config.set(scheduler="synchronous"):
        yield
