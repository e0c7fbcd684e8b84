"""Compiled models, sequence models, tensor subclasses and targets with a column for each class."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from avalanche_gln.isyana import RateController
from tests.isyana.helpers import assert_identical, batches, is_clean, look, mlp, step

RULES = ["published", "protective", "directional"]


class Tagged(torch.Tensor):
    pass


class Encoder(nn.Module):
    """Takes ``[batch, steps, 6]`` whichever way its layer is laid out, and reads the first step."""

    def __init__(self, batch_first):
        super().__init__()
        torch.manual_seed(0)
        self.batch_first = batch_first
        self.layer = nn.TransformerEncoderLayer(6, 2, 8, dropout=0.0, batch_first=batch_first)
        self.mix = nn.Sequential(nn.Linear(6, 6), nn.ReLU(inplace=True))
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        h = self.mix(self.layer(x if self.batch_first else x.transpose(0, 1)))
        return self.head(h[:, 0] if self.batch_first else h[0])


def compile_parts(model):
    model[0], model[2] = (torch.compile(model[i], backend="eager") for i in (0, 2))
    return model


def compile_in_place(model):
    model.compile(backend="eager")
    return model


COMPILERS = [lambda model: torch.compile(model, backend="eager"), compile_parts, compile_in_place]


def train(rule, model, change=lambda x, y: (x, y), **options):
    controller, optimizer = (
        RateController(rule, **options),
        torch.optim.SGD(model.parameters(), 0.1),
    )
    for experience in range(2):
        for x, y in batches(experience):
            step(controller, model, optimizer, *change(x, y))
        controller.end_experience()
    return controller.factors, dict(enumerate(model.parameters()))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_compiled_model_trains_as_the_original_and_stays_compiled(rule, compiler):
    model = compiler(mlp())
    model(next(batches(0))[0])  # Traced before any hook was there.
    for found, expected in zip(train(rule, model), train(rule, mlp()), strict=True):
        assert found.keys() == expected.keys()
        assert_identical(found, expected)
    graphs = []
    torch.compile(lambda x: x + 1, backend=lambda g, _: graphs.append(g) or g)(torch.ones(1))
    assert graphs
    torch.compiler.reset()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="This PyTorch has no TorchScript.")
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("rule", RULES)
def test_torchscript_is_named(rule):
    with pytest.raises(ValueError, match="TorchScript"):
        RateController(rule).check(torch.jit.script(mlp()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_steps", [12, 5])
@pytest.mark.parametrize("rule", RULES)
def test_a_sequence_first_model_gets_the_factors_of_its_twin(rule, n_steps):
    def as_sequences(x, y):
        return x[:, None] * torch.linspace(-1, 2, n_steps)[:, None] + torch.arange(6), y

    twins = [train(rule, Encoder(first), as_sequences) for first in (True, False)]
    assert {"layer.linear1", "layer.linear2", "mix.0"} <= twins[0][0].keys()
    torch.testing.assert_close(*twins, rtol=5e-3, atol=1e-3)


def test_an_axis_that_no_gradient_shows_is_not_guessed():
    model, controller = Encoder(False), RateController(layers=["mix.0"])
    with torch.no_grad(), pytest.warns(UserWarning, match="one row per sample"):
        look(controller, model, torch.randn(4, 4, 6), torch.arange(4) % 3)
    assert controller.relevance == {}


@pytest.mark.parametrize("rule", RULES)
def test_a_tensor_subclass_changes_nothing_and_keeps_its_class(rule):
    model, classes = mlp(), set()
    model[4].register_forward_hook(lambda *call: classes.add(type(call[2])), prepend=True)
    found = train(rule, model, lambda x, y: (x.as_subclass(Tagged), y))
    for pair in zip(found, train(rule, mlp()), strict=True):
        assert_identical(*pair)
    assert classes == {Tagged}


@pytest.mark.parametrize("boundaries", ["given", "none"])
@pytest.mark.parametrize("rule", RULES)
def test_one_hot_and_smoothed_targets_count_as_their_labels(rule, boundaries):
    states = []
    for change in (lambda y: y, F.one_hot, lambda y: 0.1 * F.one_hot(y) + 0.3):
        model, controller = mlp(), RateController(rule, boundaries=boundaries)
        for x, y in batches(0):
            look(controller, model, x, change(y))
        states.append(controller.state_dict())
    for state in states[1:]:
        assert_identical(state, states[0])
        assert state["detector"] == states[0]["detector"]


@pytest.mark.parametrize("similarity", [True, False])
def test_every_label_of_a_sample_is_recorded(similarity):
    model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 5))
    y = torch.tensor([[0, 1, 1, 0, 0], [0, 1, 0, 0, 1], [0, 0, 0, 0, 0]]).repeat(4, 1)
    controller = RateController(similarity=similarity)
    look(controller, model, torch.randn(12, 6), y.float())
    state = controller.state_dict()
    assert state["labels"] == [1, 2, 4]
    assert state["gaussians"]["weight"].tolist() == ([0, 8, 4, 0, 4] if similarity else [])


@pytest.mark.parametrize("y", [torch.tensor([[0, 2], [1, 2]]), torch.tensor([[1, -1, 1]] * 2)])
def test_other_tables_of_labels_are_refused(y):
    model, controller = mlp(), RateController()
    before = copy.deepcopy(controller.state_dict())
    with pytest.raises(ValueError, match="one-hot, multi-hot or soft"):
        look(controller, model, torch.randn(2, 6), y)
    assert controller.state_dict()["labels"] == before["labels"]
    assert is_clean(model)
