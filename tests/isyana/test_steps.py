"""The applied step against optimizers that really hold one parameter group per neuron."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, RMSprop

from avalanche_gln._neurons.steps import StepScaler
from avalanche_gln.isyana import RateController
from tests.isyana.helpers import batches, step

OPTIMIZERS = {
    "sgd": SGD,
    "unnamed sgd": SGD,
    "sgd with decay": partial(SGD, weight_decay=0.1),
    "momentum": partial(SGD, momentum=0.9),
    "nesterov": partial(SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adam": partial(Adam, weight_decay=0.1),
    "adamw": partial(AdamW, weight_decay=0.5),
    "fused adam": partial(Adam, fused=True),
    "rmsprop": partial(RMSprop, momentum=0.5),
}


@pytest.mark.parametrize("rule", ["published", "protective"])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_step_is_a_true_rate_per_row_with_groups_and_a_scheduler(kind, rule):
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Unflatten(1, (1, 2, 3)), nn.Conv2d(1, 4, 2), nn.Tanh(), nn.Flatten()),
        *(nn.Linear(8, 5), nn.Tanh(), nn.Linear(5, 3)),
    ).double()
    twin = copy.deepcopy(model)
    rates = {"1": 0.02, "4": 0.01, "6": 0.03}
    optimizer = OPTIMIZERS[kind](
        [{"params": model[int(name)].parameters(), "lr": lr} for name, lr in rates.items()]
    )
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    rows = {
        (name, j): nn.Parameter(row)  # Shares the twin's storage.
        for name, parameter in twin.named_parameters()
        for j, row in enumerate(parameter.detach().split(1))
    }
    true_optimizer = OPTIMIZERS[kind]([{"params": [row]} for row in rows.values()], lr=1.0)

    controller = RateController(rule, a=3.0)
    for experience in range(2):
        for i, (x, y) in enumerate(batches(experience), start=4 * experience):
            step(controller, model, optimizer, x.double(), y, name_optimizer=kind != "unnamed sgd")
            scheduler.step()
            factors = {f"{name}.weight": values for name, values in controller.factors.items()}
            twin.zero_grad()
            nn.functional.cross_entropy(twin(x.double()), y).backward()
            for ((name, j), row), group in zip(
                rows.items(), true_optimizer.param_groups, strict=True
            ):
                row.grad = twin.get_parameter(name).grad[j : j + 1]
                factor = float(factors[name][j]) if name in factors else 1
                group["lr"] = rates[name[0]] * 0.9**i * factor
            true_optimizer.step()
        controller.end_experience()
    assert sorted(factors) == ["1.weight", "4.weight"]
    assert all(values.std() > 0.01 for values in factors.values())
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=1e-10, rtol=0)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_tied_weight_is_scaled_once_and_a_skipped_step_not_at_all(momentum):
    layers = {"first": nn.Linear(2, 2), "second": nn.Linear(2, 2)}
    weight = layers["second"].weight = nn.init.zeros_(layers["first"].weight)
    weight.grad = -torch.ones(2, 2)
    optimizer, scaler = SGD([weight], lr=1, momentum=momentum), StepScaler()
    factors = dict.fromkeys(layers, torch.tensor([0.5, 2]))
    for skipped in (True, False):
        scaler.before_step(layers, factors, optimizer)
        if not skipped:
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
        scaler.after_step()
        scaler.after_step()
    assert weight.tolist() == [[0.5, 0.5], [2, 2]]
    assert not optimizer._optimizer_step_post_hooks
