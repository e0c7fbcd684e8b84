import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_root():
    """The folder with the real data."""
    if "AVALANCHE_GLN_DATA" not in os.environ:
        pytest.skip("set AVALANCHE_GLN_DATA to a folder with MNIST to run this test")
    return Path(os.environ["AVALANCHE_GLN_DATA"])
