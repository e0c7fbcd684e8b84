"""Each model runs under both frameworks, and reaches the same state in them."""

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CPUAccelerator

from avalanche_gln.lightning import ClassParallelStrategy, GLNModule, StreamDataModule
from avalanche_gln.models import RandomFeatureClassifier
from avalanche_gln.strategies import GLNStrategy
from avalanche_gln.streams import from_tensors
from tests.models.cases import CLOSED_FORM, assert_same_state, blobs, build


@pytest.mark.parametrize("name", ["halfspace", "adaptive", *CLOSED_FORM])
def test_avalanche_and_lightning_agree(name, tmp_path):
    pairs = [blobs(150, seed) for seed in range(2)]
    benchmark = from_tensors(pairs, pairs)
    strategy = GLNStrategy(model=build(name), train_mb_size=32, evaluator=None)
    strategy.train(benchmark.train_stream)

    module, data = GLNModule(build(name)), StreamDataModule(benchmark, 32)
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(max_epochs=1, accelerator="cpu", **options)
    trainer.fit(module, data)
    assert_same_state(module.network, strategy.model)
    assert trainer.callback_metrics["val_acc"] > 0.8

    trainer.save_checkpoint(tmp_path / "run.ckpt")
    loaded = GLNModule.load_from_checkpoint(tmp_path / "run.ckpt")
    assert torch.equal(loaded(pairs[0][0]), module(pairs[0][0]))


def test_a_model_that_cannot_be_shared_out_is_named():
    strategy = ClassParallelStrategy(accelerator=CPUAccelerator())
    strategy.connect(GLNModule(RandomFeatureClassifier(8)))
    with pytest.raises(TypeError, match="GatedLinearNetwork, not RandomFeatureClassifier"):
        strategy.setup(None)
