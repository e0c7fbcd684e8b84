"""Small modules, trainers and callbacks for the Lightning tests."""

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

from avalanche_gln.lightning import GLNModule
from avalanche_gln.models import GatedLinearNetwork, GrowingGating

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def options(*callbacks, **others):
    saving = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    return QUIET | {"callbacks": list(callbacks), "enable_checkpointing": saving} | others


def trainer(*callbacks, **others):
    return Trainer(**options(*callbacks, **{"max_epochs": 1, "num_sanity_val_steps": 0} | others))


def growing(seed=0, **others):
    network = GatedLinearNetwork(GrowingGating(2.0), layers=(8, 4, 1), lr=0.1, seed=seed)
    return GLNModule(network, **others)


def every_step(folder):
    return ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)


class MLP(LightningModule):
    def __init__(self, optimizer=torch.optim.Adam, dropout=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.optimizer_class = optimizer
        self.body = nn.Sequential(
            nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Dropout(dropout), nn.Linear(16, 2)
        )

    def forward(self, x):
        return self.body(x)

    def training_step(self, batch, batch_idx):
        return nn.functional.cross_entropy(self.body(batch[0]), batch[1])

    def configure_optimizers(self):
        return self.optimizer_class(self.parameters(), lr=0.01)


class Crash(Callback):
    """Raises at the start of a training step."""

    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            raise RuntimeError("crash")
