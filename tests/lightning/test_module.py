import sys

import pytest
import torch
import yaml
from lightning.pytorch import LightningDataModule
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import TensorBoardLogger
from sklearn.metrics import f1_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassF1Score

from avalanche_gln import models, strategies
from avalanche_gln.lightning import GLNModule, StreamDataModule
from avalanche_gln.streams import read_tensors, split_digits
from tests.adapters import SMALL, assert_same, silent
from tests.lightning.parts import QUIET, growing, trainer

CLASSES = split_digits("class")
X, Y = read_tensors(CLASSES.train_stream[0].dataset)
LOADER = DataLoader(TensorDataset(X, Y), batch_size=100)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", ["GLN", "ProtoGLN", "GrowPGLN", "AdaptivePGLN"])
def test_it_gives_the_model_of_the_avalanche_strategy(name, precision):
    small = {"max_memory": "4MiB"} if name == "AdaptivePGLN" else {"layers": (4, 2, 1)}
    strategy = getattr(strategies, name)(**small, seed=7, train_epochs=2, evaluator=silent)
    module = GLNModule(strategy.model.config)
    strategy.train(CLASSES.train_stream)
    data = StreamDataModule(CLASSES, 200, train_epochs=2)
    trainer(precision=precision, limit_val_batches=0).fit(module, data)
    assert_same(module.network, strategy.model)


def test_pruning_is_that_of_the_avalanche_strategy(tmp_path):
    strategy = strategies.GrowPGLN(2.0, prune=True, **SMALL, train_epochs=2, evaluator=silent)
    strategy.train(CLASSES.train_stream)
    whole, one_by_one, saver = growing(prune=True), growing(prune=True), ModelCheckpoint(tmp_path)
    trainer(saver).fit(whole, StreamDataModule(CLASSES, 200, train_epochs=2))
    for number in range(5):
        trainer(max_epochs=2).fit(one_by_one, StreamDataModule(CLASSES, 200, experience=number))
    assert_same(whole.network, strategy.model)
    unpruned = growing()
    trainer().fit(unpruned, StreamDataModule(CLASSES, train_epochs=2))
    assert whole.network.n_regions < unpruned.network.n_regions
    assert_same(one_by_one.network, strategy.model)
    assert GLNModule.load_from_checkpoint(saver.best_model_path).prune
    with pytest.raises(ValueError, match="needs GrowingGating"):
        GLNModule(strategies.GLN().model, prune=True)


def test_scores_and_predictions_agree_with_scikit_learn():
    module = growing(metrics=MulticlassF1Score(10, average="weighted"))
    run = trainer()
    run.fit(module, LOADER)
    data = StreamDataModule(CLASSES, 32)
    [scores, *_], logits = run.test(module, data, verbose=False), run.predict(module, data)
    accuracies = []
    for number, experience in enumerate(CLASSES.test_stream):
        x, y = read_tensors(experience.dataset)
        assert torch.equal(torch.cat(logits[number]), module(x))
        predicted = module(x).argmax(1)
        accuracies.append((predicted == y).float().mean().item())
        assert scores[f"test_acc/dataloader_idx_{number}"] == pytest.approx(accuracies[-1])
        f1 = f1_score(y, predicted, average="weighted")
        assert scores[f"test_MulticlassF1Score/dataloader_idx_{number}"] == pytest.approx(f1)
    assert accuracies[0] > 0.9
    assert scores["test_acc"] == pytest.approx(sum(accuracies) / 5)


def test_validating_first_does_not_spoil_training():
    module, plain = growing(), growing()
    trainer().validate(module, LOADER, verbose=False)
    for _ in range(2):
        trainer().fit(module, LOADER, LOADER)
        trainer().validate(module, LOADER, verbose=False)
        plain.network.learn(X, Y)
    assert_same(module, plain)


def test_a_dict_carries_context_and_prediction_needs_no_labels():
    module, plain, context = growing(), growing(), X[:, :, 2:6]
    samples = [{"x": x, "y": y, "context": z} for x, y, z in zip(X, Y, context, strict=True)]
    trainer().fit(module, DataLoader(samples, 64))
    plain.network.learn(X, Y, context)
    assert_same(module, plain)
    [logits] = trainer().predict(module, iter([{"x": X, "context": context}]))
    assert torch.equal(logits, plain(X, context))
    with pytest.raises(ValueError, match="A batch must be"):
        trainer().fit(growing(), DataLoader(X, 64))


def test_max_steps_checkpoints_and_tensorboard(tmp_path):
    module, saver, logger = growing(), ModelCheckpoint(tmp_path), TensorBoardLogger(tmp_path)
    run = trainer(saver, max_steps=2, logger=logger, log_every_n_steps=1)
    run.fit(module, LOADER)
    assert module.network.n_samples_seen == 200
    assert torch.load(saver.best_model_path, weights_only=True)["global_step"] == 2
    assert_same(GLNModule.load_from_checkpoint(saver.best_model_path), module)
    events = EventAccumulator(logger.log_dir).Reload()
    assert events.Scalars("regions")[-1].value == module.network.n_regions
    assert events.Scalars("model_bytes")[-1].value == module.network.nbytes
    assert events.Scalars("train_acc")[-1].value > 0.9


def test_early_stopping_and_a_return_to_the_best_smaller_model(tmp_path):
    # Watching the loss rise, which it does not, makes the first epoch the best.
    module, saver = growing(), ModelCheckpoint(tmp_path, monitor="val_loss", mode="max")
    run = trainer(saver, EarlyStopping("val_loss", mode="max", patience=2), max_epochs=20)
    run.fit(module, LOADER, LOADER)
    assert module.network.n_samples_seen == 3 * len(X)
    run.test(module, LOADER, ckpt_path="best", verbose=False)
    assert module.network.n_samples_seen == len(X)


def test_a_backbone_comes_back_through_the_network_argument(tmp_path):
    def make():
        backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 8))
        return models.GatedLinearNetwork(models.HalfspaceGating(), features=backbone, **SMALL)

    module, saver = GLNModule(make()), ModelCheckpoint(tmp_path)
    trainer(saver).fit(module, LOADER)
    loaded = GLNModule.load_from_checkpoint(saver.best_model_path, network=make())
    assert torch.equal(loaded(X), module(X))
    with pytest.raises((ValueError, RuntimeError), match="features"):
        GLNModule.load_from_checkpoint(saver.best_model_path)


class Digits(LightningDataModule):
    def train_dataloader(self):
        return LOADER


@pytest.mark.parametrize("named", [{"class_path": "avalanche_gln.models.GatedLinearNetwork"}, {}])
def test_the_command_line_builds_trains_and_saves(named, tmp_path, monkeypatch):
    gating = {"class_path": "avalanche_gln.models.GrowingGating", "init_args": {"threshold": 2.0}}
    network = named | {"init_args": {"gating": gating, "layers": [8, 4, 1], "lr": 0.1, "seed": 0}}
    run = QUIET | {"max_epochs": 1, "default_root_dir": str(tmp_path)}
    config = tmp_path / "run.yaml"
    config.write_text(yaml.dump({"model": {"network": network}, "trainer": run}))
    monkeypatch.setattr(sys, "argv", ["train.py", "fit", "--config", str(config)])
    cli = LightningCLI(GLNModule, Digits, seed_everything_default=False)
    expected = growing()
    expected.network.learn(X, Y)
    path = cli.trainer.checkpoint_callback.best_model_path
    assert_same(GLNModule.load_from_checkpoint(path), expected)


def test_a_used_up_trainer_gives_a_warning():
    module, run = growing(), trainer()
    run.fit(module, LOADER)
    with pytest.warns(UserWarning, match="will learn nothing"):
        run.fit(module, LOADER)


@pytest.mark.parametrize("precision", ["64-true", "bf16-true"])
def test_other_precisions_are_refused(precision):
    with pytest.raises(ValueError, match=precision):
        trainer(precision=precision).fit(growing(), LOADER)


def test_resuming_with_another_rule_warns(tmp_path):
    saver, module = ModelCheckpoint(tmp_path), growing()
    trainer(saver).fit(module, LOADER)
    other = GLNModule(module.network.config | {"lr": 0.5})
    with pytest.warns(UserWarning, match=r"has lr=0\.5, not"):
        trainer(max_epochs=2).fit(other, LOADER, ckpt_path=saver.best_model_path)


def test_batches_may_be_whatever_the_network_takes():
    module, plain = growing(), growing()
    batches = DataLoader([(X.numpy(), Y[:, None].numpy())], batch_size=None, collate_fn=tuple)
    trainer().fit(module, batches, batches)
    trainer().fit(plain, LOADER)
    assert_same(module.network, plain.network)
