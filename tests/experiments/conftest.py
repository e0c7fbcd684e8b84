import pytest

from avalanche_gln.experiments import Comparison
from avalanche_gln.experiments._running import job as _job


@pytest.fixture
def executed(monkeypatch):
    """The seed of each run that was carried out in this process."""
    seeds, execute = [], _job.execute

    def counting(job, *arguments):
        seeds.append(job.seed)
        return execute(job, *arguments)

    monkeypatch.setattr(_job, "execute", counting)
    return seeds


@pytest.fixture(autouse=True)
def embeddings(tmp_path_factory, monkeypatch):
    """An empty cache of embeddings for each test."""
    monkeypatch.setenv("AVALANCHE_GLN_CACHE", str(tmp_path_factory.mktemp("embeddings")))


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than the runs of these tests."""
    monkeypatch.setattr(Comparison, "save", lambda *_: None)
