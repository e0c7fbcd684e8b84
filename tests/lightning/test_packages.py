"""Lightning's other package, pytorch_lightning."""

import pytest
import pytorch_lightning as old
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

from avalanche_gln.lightning import (
    AtomicCheckpointIO,
    ClassParallelStrategy,
    GLNModule,
    ISYANACallback,
    StreamDataModule,
    fit_stream,
)
from avalanche_gln.models import NearestMeanClassifier
from avalanche_gln.streams import split_digits
from tests.adapters import assert_same, differ
from tests.lightning.parts import MLP, options

DIGITS = split_digits()
LOADER = DataLoader(DIGITS.train_stream[0].dataset, 64)


class OldMLP(old.LightningModule):
    training_step, configure_optimizers = MLP.training_step, MLP.configure_optimizers

    def __init__(self):
        super().__init__()
        twin = MLP()
        self.body, self.optimizer_class = twin.body, twin.optimizer_class


def trainer(*callbacks, **others):
    return old.Trainer(**options(*callbacks, max_epochs=1, **others))


@pytest.mark.parametrize(
    ("name", "mix"),
    [
        ("GLNModule", lambda: trainer().fit(GLNModule(NearestMeanClassifier()), LOADER)),
        ("GLNModule", lambda: trainer().predict(GLNModule(NearestMeanClassifier()), LOADER)),
        ("StreamDataModule", lambda: trainer().fit(OldMLP(), StreamDataModule(DIGITS))),
        ("StreamDataModule", lambda: trainer().fit(OldMLP(), datamodule=StreamDataModule(DIGITS))),
        ("ClassParallelStrategy", lambda: trainer(strategy=ClassParallelStrategy())),
        ("AtomicCheckpointIO", lambda: trainer(plugins=[AtomicCheckpointIO()])),
        ("OldMLP", lambda: fit_stream(OldMLP(), StreamDataModule(DIGITS))),
    ],
)
def test_a_mix_names_both_packages(name, mix):
    with pytest.raises(TypeError, match=rf"{name} is built on.*lightning\.pytorch.*pytorch_light"):
        mix()


def test_the_callback_works_under_either():
    torch.manual_seed(0)
    theirs, ours, plain = OldMLP(), MLP(), OldMLP()
    trainer(ISYANACallback(a=3.0)).fit(theirs, LOADER)
    Trainer(**options(ISYANACallback(a=3.0), max_epochs=1)).fit(ours, LOADER)
    trainer().fit(plain, LOADER)
    assert_same(theirs, ours)
    assert differ(theirs, plain)
