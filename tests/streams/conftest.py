import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache of embeddings for each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("AVALANCHE_GLN_CACHE", str(folder))
    return folder
