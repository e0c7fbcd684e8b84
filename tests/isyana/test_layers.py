import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from avalanche_gln.isyana import RateController
from tests.isyana import reference
from tests.isyana.helpers import batches, is_clean, look, mlp


class Net(nn.Module):
    """The head is defined first, and a layer that never runs last."""

    def __init__(self, after):
        super().__init__()
        torch.manual_seed(0)
        self.head, self.hidden, self.unused = nn.Linear(6, 3), nn.Linear(6, 6), nn.Linear(6, 6)
        self.norm, self.prelu, self.after = nn.BatchNorm1d(6), nn.PReLU(), after

    def forward(self, x):
        self.activated = self.after(self, self.hidden(x), x)
        self.expected = self.activated.detach().clone()
        return self.head(F.dropout(self.activated * 1, 0.3))


def residual(net, h, x):
    h = net.norm(h)
    h += x
    return F.relu(h, inplace=True)


AFTER = {
    "module": lambda net, h, x: net.prelu(h),
    "in-place module": lambda net, h, x: nn.ReLU(inplace=True)(h),
    "function": lambda net, h, x: F.gelu(h),
    "method": lambda net, h, x: h.sigmoid(),
    "keyword": lambda net, h, x: torch.tanh(input=h),
    "after a look at the shape": lambda net, h, x: h.relu() if h.shape[1] == h.size(1) else h,
    "norm": lambda net, h, x: F.silu(net.norm(h)),
    "residual": residual,
    "none": lambda net, h, x: torch.cat([h], dim=1),
}


@pytest.mark.parametrize("kind", AFTER)
def test_neurons_are_measured_after_their_activation_and_the_pass_is_unchanged(kind):
    model, controller = Net(AFTER[kind]), RateController()
    twin = copy.deepcopy(model)
    activations, logits = [], []
    for x, y in batches(0, count=2):
        torch.manual_seed(1)
        controller.watch(model)
        logits.append(model(x))
        controller.observe(x, y, logits[-1])
        activations.append(model.expected)
        torch.manual_seed(1)
        for out in (logits[-1], twin(x)):
            out.square().sum().backward()
        assert type(model.activated) is type(logits[-1]) is torch.Tensor
        assert torch.equal(model.hidden.weight.grad, twin.hidden.weight.grad)
    expected = {"hidden": reference.relevance(activations, logits)}
    torch.testing.assert_close(controller.relevance, expected, atol=1e-4, rtol=1e-3)


def test_convolutions_are_measured_per_channel():
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(16, 3)),
    )
    x, controller = torch.randn(30, 2, 6, 6), RateController()
    look(controller, model, x, torch.arange(30) % 3)
    expected = reference.relevance([model[:4](x).mean(dim=(2, 3))], [model(x)])
    torch.testing.assert_close(controller.relevance, {"0": expected}, atol=1e-4, rtol=1e-3)


def test_a_resnet_has_every_convolution_found():
    from torchvision.models.resnet import BasicBlock, ResNet

    model, controller = ResNet(BasicBlock, [1, 1, 1, 1], 3), RateController(similarity=False)
    look(controller, model, torch.randn(6, 3, 16, 16), torch.arange(6) % 3)
    convolutions = {name for name, m in model.named_modules() if isinstance(m, nn.Conv2d)}
    assert set(controller.relevance) == convolutions
    # Both branches of a residual sum end in the same activation.
    shortcut, main = (controller.relevance[f"layer2.0.{n}"] for n in ("downsample.0", "conv2"))
    assert torch.equal(shortcut, main)


def test_frozen_layers_are_left_out_until_they_thaw():
    model, controller = mlp(), RateController()
    model[0].requires_grad_(False)
    look(controller, model, *next(batches(0)))
    assert list(controller.factors) == ["2"]
    controller.end_experience()
    model.requires_grad_(True)
    look(controller, model, *next(batches(1)))
    controller.end_experience()
    assert sorted(controller.factors) == ["0", "2"]


def test_layers_can_be_listed_by_name_or_module():
    model = mlp()
    for layers in (["2"], "2", [model[2]], model[2], iter(["2", model[2]])):
        controller = RateController(layers=layers)
        look(controller, model, *next(batches(0)))
        assert list(controller.factors) == ["2"]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["hiden"], "'hiden' is not in the model .did you mean 'hidden'"),
        (["norm"], "is a BatchNorm1d"),
        ([nn.Linear(1, 1)], "not part of the model"),
        ([], "empty"),
        ([3], "names or modules"),
    ],
)
def test_wrong_layers_are_named(layers, message):
    model = Net(AFTER["method"])
    with pytest.raises(ValueError, match=message):
        RateController(layers=layers).watch(model)
    assert is_clean(model)


@pytest.mark.parametrize("model", [nn.Linear(6, 3), nn.Identity(), mlp().requires_grad_(False)])
def test_a_model_without_hidden_layers_is_refused(model):
    with pytest.raises(ValueError, match="no hidden layer"):
        look(RateController(), model, *next(batches(0)))
    assert is_clean(model)


def test_a_layer_without_a_row_per_sample_warns():
    model = nn.Sequential(
        *(nn.Unflatten(1, (2, 3)), nn.Flatten(0, 1), nn.Linear(3, 4), nn.ReLU()),
        *(nn.Unflatten(0, (-1, 2)), nn.Flatten(), nn.Linear(8, 3)),
    )
    with pytest.warns(UserWarning, match="'2' does not give one row per sample"):
        look(RateController(), model, *next(batches(0)))


@pytest.mark.parametrize("error", [None, RuntimeError, KeyboardInterrupt])
def test_no_hook_outlives_the_pass(error):
    def after(net, h, x):
        net.escaped = h
        if error:
            raise error("from the model")
        return h.relu()

    model = Net(after)
    for controller in (RateController(), RateController()):
        controller.watch(model)
    assert not is_clean(model)
    if error:
        with pytest.raises(error, match="from the model"):
            model(torch.randn(4, 6))
    else:
        model(torch.randn(4, 6))
    assert is_clean(model)
    assert type(model.escaped) is torch.Tensor


@pytest.mark.parametrize("order", [1, -1])
def test_abandoned_passes_come_off_in_any_order(order):
    model, controllers = mlp(), [RateController(), RateController()]
    for controller in 2 * controllers:
        controller.watch(model)
    for controller in controllers[::order]:
        controller.release()
    assert is_clean(model)
