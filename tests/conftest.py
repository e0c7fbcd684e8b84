import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

if not torch.cuda.is_available():
    # Triton reads this as it is imported, which PyTorch may do long before a test of ours does.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def data_root():
    """The folder with the real data."""
    if "AVALANCHE_GLN_DATA" not in os.environ:
        pytest.skip("set AVALANCHE_GLN_DATA to a folder with MNIST to run this test")
    return Path(os.environ["AVALANCHE_GLN_DATA"])
