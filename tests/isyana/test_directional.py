import copy
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from avalanche_gln.isyana import RateController
from avalanche_gln.isyana._directional import steps
from tests.isyana.helpers import assert_identical, batches, is_clean, mlp, step, tensors_in

OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, lr=0.01),
    "nesterov": partial(torch.optim.SGD, lr=0.01, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adam": partial(torch.optim.Adam, lr=0.001),
    "adamw": partial(torch.optim.AdamW, lr=0.001, weight_decay=0.5),
}
directional = partial(RateController, "directional")


def joined(layer):
    parts = [layer.weight.flatten(1), *([] if layer.bias is None else [layer.bias[:, None]])]
    return torch.cat(parts, dim=1).detach().double()


def rows_of(layer, x):
    """What the weight multiplies, from the layer itself: a copy that holds the identity."""
    rows = x.reshape(-1, x.shape[-1])
    if isinstance(layer, nn.Conv2d):
        width = layer.weight[0].numel()
        identity = torch.eye(width).view(width, *layer.weight.shape[1:])
        out = layer._conv_forward(x, identity.repeat(layer.groups, 1, 1, 1), None)
        rows = out.unflatten(1, (layer.groups, width)).movedim(2, -1).reshape(-1, width)
    return F.pad(rows, (0, int(layer.bias is not None)), value=1).detach().double()


def moment(rows):
    return rows.T @ rows / rows.square().sum() * rows.shape[1]


def strength(b, width):
    return b * max(500 / width, 1)


def one_batch_experiences(model, layers, data, make_optimizer, loss=None, **options):
    """Yield each layer's inputs, its step, and the step that the optimizer took."""
    controller, optimizer = directional(**options), make_optimizer(model.parameters())
    for x, y in data:
        seen, before = {}, [joined(layer) for layer in layers]
        hooks = [
            layer.register_forward_pre_hook(lambda m, a, s=seen: s.update({m: rows_of(m, a[0])}))
            for layer in layers
        ]
        twin = copy.deepcopy((model, layers, optimizer))
        for own, _, descent in (twin, (model, layers, optimizer)):
            descent.zero_grad()
            if own is model:
                controller.watch(model)
            logits = own(x)
            if own is model:
                controller.observe(x, y, logits)
            F.cross_entropy(logits, y).backward()
            if loss:
                loss(own)
            if own is model:
                controller.before_step(model, optimizer)
            descent.step()
        controller.after_step()
        controller.end_experience()
        for hook in hooks:
            hook.remove()
        assert is_clean(model)
        yield [
            (seen[layer], joined(layer) - start, joined(other) - start)
            for layer, other, start in zip(layers, twin[1], before, strict=True)
        ]


def assert_follows_the_formula(experiences, a, b, are_linear=True):
    old = {}
    for layers in experiences:
        for index, (rows, taken, plain) in enumerate(layers):
            total = old.get(index, 0 * moment(rows))
            expected = (
                a
                * plain
                @ torch.linalg.inv(torch.eye(len(total)) + strength(b, len(total)) * total)
            )
            assert (taken - expected).norm() < 2e-3 * expected.norm()
            short = rows.square().sum(dim=1).mean() / 20 if are_linear else 1
            old[index] = total + min(short, 1) * moment(rows)


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_optimizers_step_is_multiplied_by_the_inverse_of_the_old_moments(optimizer, size):
    model, data = mlp(), [next(batches(i, size=size)) for i in range(4)]
    options = {"a": 1.5, "b": 0.02, "boost": 1}
    runs = one_batch_experiences(model, model[::2], data, OPTIMIZERS[optimizer], **options)
    assert_follows_the_formula(runs, 1.5, 0.02)


@pytest.mark.parametrize(
    ("after_backward", "from_the_batch"),
    [
        (None, True),
        (lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.5), True),
        (lambda model: sum(p.square().sum() / 50 for p in model.parameters()).backward(), False),
    ],
)
def test_plain_sgd_takes_its_shortcut_only_when_that_is_right(
    after_backward, from_the_batch, monkeypatch
):
    taken, original = [], steps._complete_from_batch
    monkeypatch.setattr(
        steps, "_complete_from_batch", lambda *a: taken.append(original(*a)) or taken[-1]
    )
    model, data = mlp(), [next(batches(i, size=3)) for i in range(3)]
    runs = one_batch_experiences(
        model, model[::2], data, OPTIMIZERS["sgd"], after_backward, b=0.02, boost=1
    )
    assert_follows_the_formula(runs, 1, 0.02)
    assert any(taken) == from_the_batch


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    kernel=st.sampled_from([1, 3, (2, 3)]),
    stride=st.sampled_from([1, 2]),
    padding=st.sampled_from([0, 1, (0, 2)]),
    dilation=st.sampled_from([1, 2]),
    groups=st.sampled_from([1, 2]),
    bias=st.booleans(),
    mode=st.sampled_from(["zeros", "reflect", "circular"]),
)
def test_a_convolutions_inputs_are_its_patches(
    kernel, stride, padding, dilation, groups, bias, mode
):
    torch.manual_seed(0)
    conv = nn.Conv2d(2, 4, kernel, stride, padding, dilation, groups, bias, mode)
    model = nn.Sequential(conv, nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    data = [(torch.randn(2, 2, 5, 5) + i, torch.arange(2)) for i in range(3)]
    optimizer = partial(torch.optim.SGD, lr=1.0)
    assert_follows_the_formula(
        one_batch_experiences(model, [conv], data, optimizer, b=0.01, boost=1), 1, 0.01, False
    )


def test_a_sample_of_patches_stands_for_all():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    x = torch.randn(16, 2, 20, 20).cumsum(-1) * torch.linspace(0, 1, 20)[:, None]
    controller, optimizer = (
        directional(b=19 / 500, boost=1),
        torch.optim.SGD(model.parameters(), 0.0),
    )
    for _ in range(40):
        step(controller, model, optimizer, x, torch.arange(16) % 3)
    controller.end_experience()
    expected = 1 / (1 + torch.linalg.eigvalsh(moment(rows_of(model[0], x))).flip(0))
    torch.testing.assert_close(controller.factors["0"], expected.float(), rtol=0.08, atol=0)


def test_the_boost_evens_out_the_directions_of_the_current_inputs():
    torch.manual_seed(0)
    layer = nn.Linear(6, 3)
    x, y = torch.randn(250, 6) / 2 + 1, torch.arange(250) % 3
    runs = one_batch_experiences(layer, [layer], [(x, y)], partial(torch.optim.SGD, lr=0.01))
    ((rows, taken, plain),) = next(runs)
    current = moment(rows) / torch.linalg.eigvalsh(moment(rows))[-1]
    expected = plain @ torch.linalg.inv(0.1 * torch.eye(7) + 0.9 * current)
    assert (taken - expected).norm() < 5e-3 * expected.norm()
    assert taken.norm() > 1.2 * plain.norm()


def test_the_boost_does_not_make_a_stable_optimizer_diverge():
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(10, 200, generator=generator)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(200, 50), nn.ReLU(), nn.Linear(50, 10))
    controller, optimizer = directional(boost=100), torch.optim.SGD(model.parameters(), 0.05, 0.9)
    for _ in range(200):
        y = torch.randint(10, (16,), generator=generator)
        x = centres[y] + 2 * torch.randn(16, 200, generator=generator)
        step(controller, model, optimizer, x, y)
    assert (model(centres).argmax(1) == torch.arange(10)).all()
    assert model[0].weight.norm() < 40  # The optimizer alone ends at 9.


@pytest.mark.parametrize("rank", [256, 8])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_old_responses_survive_while_a_new_task_is_learned(optimizer, rank):
    torch.manual_seed(0)
    bases, model = torch.randn(2, 4, 60), nn.Linear(60, 2)
    descent = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](
        model.parameters(), 0.01
    )
    controller, responses = directional(b=120, rank=rank), []
    old = torch.randn(50, 4) @ bases[0]
    for basis in bases:
        for _ in range(60):
            codes = torch.randn(32, 4)
            step(controller, model, descent, codes @ basis, (codes[:, 0] > 0).long())
        controller.end_experience()
        responses.append(model(old).detach())
    assert (responses[1] - responses[0]).norm() < 2e-3 * responses[0].norm()
    assert (model(codes @ basis).argmax(1) == (codes[:, 0] > 0)).float().mean() > 0.9


def test_a_wide_layer_keeps_few_directions_and_loses_nothing_that_fits():
    torch.manual_seed(0)
    layer = nn.Linear(80, 3)
    data = [(torch.randn(4, 80), torch.arange(4) % 3) for _ in range(3)]
    runs = one_batch_experiences(layer, [layer], data, OPTIMIZERS["adam"], b=0.02, boost=1, rank=12)
    assert_follows_the_formula(runs, 1, 0.02)

    controller, optimizer = (
        directional(b=81 / 500, boost=1, rank=5),
        OPTIMIZERS["sgd"](layer.parameters()),
    )
    for x, y in data:
        step(controller, layer, optimizer, x, y)
        controller.end_experience()
    assert sum(t.numel() for t in tensors_in(controller.state_dict())) <= 5 * 81 + 1
    # What did not fit is spread over all directions: each experience still adds 1 on average.
    assert float((1 / controller.factors[""] - 1).mean()) == pytest.approx(3, rel=1e-4)


def test_the_state_does_not_grow_with_the_tasks_and_their_heads():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.heads = mlp()[:4], nn.ModuleList(nn.Linear(7, 3) for _ in range(8))

        def forward(self, x):
            return self.heads[self.task](self.body(x))

    model, controller, sizes = Heads(), directional(b=8 / 500), []
    optimizer = torch.optim.Adam(model.parameters())
    for model.task in range(8):
        for x, y in batches(model.task):
            step(controller, model, optimizer, x, y)
        controller.end_experience()
        sizes.append(sum(t.nbytes for t in tensors_in(controller.state_dict())))
    assert set(sizes) == {4 * (7**2 + 10**2 + 8**2)}
    assert len(controller.factors["heads.0"].unique()) == 1
    assert 0 < controller.capacity_used["heads.0"] < 1


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("how", ["frozen", "left out"])
def test_a_bias_that_does_not_learn_stays_and_the_weight_is_still_protected(how, optimizer):
    torch.manual_seed(0)
    layer, controller, y = nn.Linear(30, 40), directional(b=100), torch.arange(4)
    old, new = torch.randn(2, 4, 30) + 1
    step(controller, layer, OPTIMIZERS[optimizer](layer.parameters()), old, y)
    controller.end_experience()
    layer.bias.requires_grad_(how != "frozen")
    descent = OPTIMIZERS[optimizer](layer.parameters() if how == "frozen" else [layer.weight])
    bias, before = layer.bias.clone(), (layer(old).detach(), layer(new).detach())
    step(controller, layer, descent, new, y)
    assert torch.equal(layer.bias, bias)
    assert layer(old).dist(before[0]) < 0.01 * layer(new).dist(before[1])


def test_a_layer_that_is_frozen_for_a_while_keeps_its_directions():
    model, controller, factors = mlp(), directional(), []
    for number in range(3):
        model[2].requires_grad_(number == 0)
        train_on(controller, model, [number])
        controller.end_experience()
        factors.append(controller.factors["2"])
    assert torch.equal(factors[2], factors[0])


def test_a_sample_of_a_long_sequence_stands_for_it(monkeypatch):
    sizes, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda m: sizes.append(len(m)) or eigh(m))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(40, 1, bias=False), nn.Flatten())
    x, controller = torch.zeros(8, 256, 40), directional(rank=4, b=40 / 500, boost=1)
    x[:, :64, 0] = x[:, 64:, 1] = 9
    step(controller, model, OPTIMIZERS["sgd"](model.parameters()), x, torch.arange(8))
    controller.end_experience()
    assert sizes == [256]
    assert (1 / controller.factors["0"][:3] - 1).tolist() == pytest.approx([30, 10, 0], abs=1)


def test_no_sample_is_held_after_the_step():
    from avalanche_gln.experiments._running.state_size import state_bytes

    sizes = []
    for size in (6, 600):
        model, controller = mlp(), directional()
        step(controller, model, OPTIMIZERS["sgd"](model.parameters()), *next(batches(0, size=size)))
        sizes.append(state_bytes(controller))
    assert sizes[0] == sizes[1]


def test_capacity_is_the_share_of_directions_in_use():
    layer, controller = nn.Linear(40, 3, bias=False), directional(b=80)
    optimizer = OPTIMIZERS["sgd"](layer.parameters())
    for number in range(4):
        step(
            controller, layer, optimizer, 5 * torch.eye(40).split(10)[number], torch.arange(10) % 3
        )
        assert controller.capacity_used[""] == pytest.approx(number / 4, abs=1e-3)
        controller.end_experience()
    assert controller.capacity_used[""] == pytest.approx(1, abs=1e-3)


def test_a_norms_parameters_slow_down_with_each_experience():
    model = nn.Sequential(nn.Linear(6, 5), nn.LayerNorm(5), nn.Linear(5, 3))
    controller, optimizer = directional(b=2), torch.optim.SGD(model.parameters(), 0.1)
    for number in range(3):
        before = model[1].weight.detach().clone()
        step(controller, model, optimizer, *next(batches(number)))
        controller.end_experience()
        expected = before - 0.1 * model[1].weight.grad / (1 + 2 * number)
        torch.testing.assert_close(model[1].weight.detach(), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_other_precisions_give_the_same_steps(optimizer, dtype):
    results = []
    for kind in (torch.float32, dtype):
        model, controller = mlp().to(kind), directional()
        descent = OPTIMIZERS[optimizer](model.parameters())
        for number in range(2):
            for x, y in batches(number, size=3):
                step(controller, model, descent, x.to(kind), y)
            controller.end_experience()
        results.append(model[0].weight.detach().float())
    torch.testing.assert_close(*results, rtol=0, atol=1e-5 if dtype == torch.float64 else 0.02)


def test_inputs_that_are_not_finite_leave_the_state_alone():
    model, controller = mlp(), directional()
    x, y = next(batches(0))
    step(controller, model, OPTIMIZERS["sgd"](model.parameters()), x, y)
    before = controller.state_dict()
    controller.watch(model)
    controller.observe(x, y, model(x * torch.nan))
    assert_identical(controller.state_dict(), before)


def test_it_needs_no_labels_when_it_is_given_boundaries():
    model, controller = mlp(), directional()
    controller.watch(model)
    model(torch.randn(5, 2, 6))
    controller.observe(None, None)
    controller.end_experience()
    assert min(controller.capacity_used.values()) > 0


def train_on(controller, model, numbers):
    optimizer = OPTIMIZERS["sgd"](model.parameters())
    for number in numbers:
        step(controller, model, optimizer, *next(batches(number)))


#: The options of the controllers in state-2.pt, after `train_on` with range(7) and `mlp()`.
STORED = {"dense": {}, "low rank": {"rank": 1}, "protective": {"rule": "protective"}}


def stored_controller(kind):
    return RateController(
        **{"rule": "directional", "boundaries": "none", "window": 5} | STORED[kind]
    )


@pytest.mark.parametrize("kind", STORED)
def test_a_state_resumes_bit_for_bit_and_the_stored_one_still_does(kind, tmp_path):
    model, controller = mlp(), stored_controller(kind)
    train_on(controller, model, range(7))
    torch.save(controller.state_dict(), tmp_path / "state.pt")
    stored = torch.load(Path(__file__).with_name("state-2.pt"), weights_only=True)[kind]
    twins = []
    for state in (torch.load(tmp_path / "state.pt", weights_only=True), stored):
        twins.append(copy.deepcopy(model))
        resumed = stored_controller(kind)
        resumed.load_state_dict(state)
        train_on(resumed, twins[-1], range(7, 14))
        assert resumed.n_experiences == 2
    train_on(controller, model, range(7, 14))
    assert_identical(twins[0].state_dict(), model.state_dict())
    torch.testing.assert_close(twins[1].state_dict(), model.state_dict(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [{"similarity": True}, {"boost": 0.5}, {"rank": 0}, {"window": 0}, {"boundaries": None}],
)
def test_senseless_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        directional(**arguments)


def test_layers_can_be_listed_and_wrong_ones_are_named():
    model = mlp()
    controller = directional(layers=[model[4], "0"])
    train_on(controller, model, [0])
    assert sorted(controller.factors) == ["0", "4"]
    with pytest.raises(ValueError, match="'1' is a ReLU"):
        directional(layers=["1"]).check(model)
    with pytest.raises(ValueError, match="no trainable Linear"):
        directional().check(model.requires_grad_(False))
    with pytest.raises(ValueError, match="rank=256"):
        directional(rank=3).load_state_dict(controller.state_dict())
