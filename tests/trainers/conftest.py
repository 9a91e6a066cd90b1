import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Each phase ends with a full collection, which would walk all that the libraries have loaded."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def _cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def shared_cache(tmp_path, _cache):
    """The jobs in `tmp_path` find the rows that other tests have prepared."""
    (tmp_path / "cache").symlink_to(_cache)
