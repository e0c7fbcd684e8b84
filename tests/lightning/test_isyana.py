from functools import partial

import pytest
import torch
from avalanche.training import Naive
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader

from avalanche_gln.lightning import ISYANACallback, StreamDataModule, fit_stream
from avalanche_gln.strategies import ISYANAPlugin
from avalanche_gln.streams import split_digits
from tests.adapters import assert_same, differ, silent
from tests.lightning.parts import MLP, Crash, options, trainer

DIGITS = split_digits()


class Manual(MLP):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.optimizers().zero_grad()
        self.manual_backward(super().training_step(batch, batch_idx))
        self.optimizers().step()


def with_plugin(rule, optimizer):
    module, plugin = MLP(optimizer), ISYANAPlugin(rule, a=3.0)
    strategy = Naive(
        model=module.body,
        optimizer=module.configure_optimizers(),
        plugins=[plugin],
        train_mb_size=64,
        evaluator=silent,
    )
    strategy.train(DIGITS.train_stream, shuffle=False)
    return module, plugin.controller


@pytest.mark.parametrize(
    ("rule", "optimizer", "kind"),
    [
        ("published", torch.optim.Adam, MLP),
        ("protective", partial(torch.optim.SGD, momentum=0.9), MLP),
        ("protective", torch.optim.AdamW, Manual),
        ("published", torch.optim.SGD, Manual),
    ],
)
def test_it_gives_the_rates_and_the_weights_of_the_plugin(rule, optimizer, kind):
    expected, controller = with_plugin(rule, optimizer)
    module, callback = kind(optimizer), ISYANACallback(rule, a=3.0)
    fit_stream(module, StreamDataModule(DIGITS, 64, shuffle=False), **options(callback))
    assert_same(module, expected)
    assert torch.equal(callback.controller.factors["body.1"], controller.factors["1"])
    assert callback.controller.n_experiences == 5


def test_with_plain_loaders_each_fit_is_an_experience():
    module, callback = MLP(torch.optim.SGD), ISYANACallback("protective", a=3.0)
    for experience in DIGITS.train_stream:
        trainer(callback).fit(module, DataLoader(experience.dataset, 64))
    assert_same(module, with_plugin("protective", torch.optim.SGD)[0])


def test_the_epochs_of_one_experience_are_one_experience():
    module, callback = MLP(), ISYANACallback("protective")
    for number in range(2):
        trainer(callback, max_epochs=2).fit(module, StreamDataModule(DIGITS, experience=number))
        assert callback.controller.n_experiences == number


@pytest.mark.parametrize("extra", [{"accumulate_grad_batches": 2}, {"precision": "bf16-mixed"}])
def test_the_step_is_scaled_under_accumulation_and_autocast(extra):
    start, plain, scaled, callback = MLP(), MLP(), MLP(), ISYANACallback(a=2.0)
    for module, callbacks in ((plain, []), (scaled, [callback])):
        trainer(*callbacks, max_steps=1, **extra).fit(module, StreamDataModule(DIGITS, 64))
    assert differ(plain, scaled)
    step = plain.body[1].weight - start.body[1].weight
    expected = start.body[1].weight + callback.controller.factors["body.1"][:, None] * step
    torch.testing.assert_close(scaled.body[1].weight, expected)


def test_no_hook_outlives_a_crash():
    module = MLP()
    run = trainer(ISYANACallback(), Crash(2))
    with pytest.raises(RuntimeError, match="crash"):
        run.fit(module, StreamDataModule(DIGITS, 64))
    assert "forward" not in vars(module)
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    assert not run.optimizers[0]._optimizer_step_post_hooks


def test_the_mean_factor_is_logged(tmp_path):
    callback, logger = ISYANACallback(), TensorBoardLogger(tmp_path)
    fit_stream(MLP(), StreamDataModule(DIGITS), **options(callback, logger=logger, max_steps=3))
    curve = EventAccumulator(logger.log_dir).Reload().Scalars("ISYANA/mean_factor/body.1")
    assert len(curve) == 3
    assert all(0 < point.value < 1 for point in curve)


def test_a_wrong_layer_is_named():
    with pytest.raises(ValueError, match="hidden_1"):
        trainer(ISYANACallback(layers=["hidden_1"])).fit(MLP(), StreamDataModule(DIGITS))


def test_the_directional_rule_gives_the_plugins_weights_and_logs_its_capacity(tmp_path):
    module, logger = MLP(torch.optim.SGD), TensorBoardLogger(tmp_path)
    callback = ISYANACallback("directional", a=3.0)
    fit_stream(
        module, StreamDataModule(DIGITS, 64, shuffle=False), **options(callback, logger=logger)
    )
    assert_same(module, with_plugin("directional", torch.optim.SGD)[0])
    curve = EventAccumulator(logger.log_dir).Reload().Scalars("ISYANA/capacity_used/body.1")
    assert curve[0].value == pytest.approx(0, abs=1e-6)
    assert curve[-1].value > 0.3


@pytest.mark.parametrize("rule", ["published", "protective", "directional"])
def test_without_boundaries_neither_fits_nor_a_data_module_end_an_experience(rule):
    modules = [MLP(torch.optim.SGD) for _ in range(3)]
    callbacks = [ISYANACallback(rule, boundaries="none", window=7) for _ in modules]
    loaders = [DataLoader(experience.dataset, 64) for experience in DIGITS.train_stream]
    trainer(callbacks[0]).fit(modules[0], DataLoader([b for own in loaders for b in own], None))
    for loader in loaders:
        trainer(callbacks[1]).fit(modules[1], loader)
    fit_stream(modules[2], StreamDataModule(DIGITS, 64, shuffle=False), **options(callbacks[2]))
    for module in modules[1:]:
        assert_same(module, modules[0])
    assert callbacks[0].controller.n_experiences >= 3


class Keyed(MLP):
    def training_step(self, batch, batch_idx):
        return super().training_step((batch["pixels"], batch["labels"], None), batch_idx)


@pytest.mark.parametrize("rule", ["published", "directional"])
def test_dict_batches_work_given_their_keys(rule):
    tuples = DataLoader(DIGITS.train_stream[0].dataset, 64)
    dicts = DataLoader([{"labels": y, "pixels": x} for x, y, _ in tuples], None)
    plain, keyed = MLP(), Keyed()
    trainer(ISYANACallback(rule, boundaries="none")).fit(plain, tuples)
    trainer(ISYANACallback(rule, boundaries="none", keys=["pixels", "labels"])).fit(keyed, dicts)
    assert_same(keyed, plain)
    for keys, message in (
        (None, "give ISYANACallback keys="),
        (["x", "y"], "not .'labels', 'pixels'"),
    ):
        with pytest.raises(ValueError, match=message):
            trainer(ISYANACallback(rule, boundaries="none", keys=keys)).fit(keyed, dicts)


@pytest.mark.parametrize("rule", ["published", "directional"])
def test_a_compiled_module_trains_as_the_original(rule):
    plain, compiled = MLP(), MLP()
    for module in (plain, torch.compile(compiled, backend="eager")):
        trainer(ISYANACallback(rule)).fit(module, DataLoader(DIGITS.train_stream[0].dataset, 64))
    assert_same(compiled, plain)
