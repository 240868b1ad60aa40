import pytest


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """An environment that keeps synthetic data out of the user's cache."""
    return {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
