import numpy as np
import pytest
import torch
from torch import nn

from avalanche_gln.isyana import RateController
from avalanche_gln.isyana._changes import ChangeDetector
from tests.isyana.helpers import assert_identical, step

RULES = ["published", "protective", "directional"]


def first_alarm(rates, size, seed=0):
    """The number of samples before the alarm, when each batch has the next error rate."""
    detector, errors = ChangeDetector(), np.random.default_rng(seed).binomial(size, rates)
    return next((i * size for i, n in enumerate(errors) if detector.has_changed(n, size)), None)


@pytest.mark.parametrize("size", [1, 10, 256])
@pytest.mark.parametrize("rate", [0.0, 0.03, 0.3, 0.9])
def test_a_steady_or_falling_error_rate_raises_no_alarm(rate, size):
    n = 30_000 // size
    assert first_alarm([rate] * n, size) is None
    assert first_alarm(np.linspace(0.95, rate, n), size) is None


@pytest.mark.parametrize("size", [1, 10, 256])
@pytest.mark.parametrize(("before", "after", "within"), [(0.02, 0.5, 70), (0.4, 0.9, 150)])
def test_a_jump_is_found_within_a_few_samples(before, after, within, size):
    n = 5120 // size
    assert 0 <= first_alarm([before] * n + [after] * n, size) - n * size <= within


def test_a_gradual_rise_is_found():
    assert 50_000 < first_alarm([*[0.03] * 400, *np.linspace(0.03, 0.15, 100)], 128) < 60_000


def stream():
    generator = torch.Generator().manual_seed(0)
    for task in range(3):
        for number in range(40):
            y = torch.arange(64) % 2
            x = torch.randn(64, 6, generator=generator) / 4
            x[:, task] += 2 * y - 1
            x[:, task - 1] += (1 - 2 * y) * (task > 0) / 2
            yield task > 0 and number == 0, x, y


@pytest.mark.parametrize("rule", RULES)
def test_clear_changes_give_the_model_that_given_boundaries_give(rule):
    results = []
    for boundaries in ("given", "none"):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2))
        controller = RateController(rule, boundaries=boundaries)
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for is_first, x, y in stream():
            if is_first and boundaries == "given":
                controller.end_experience()
            step(controller, model, optimizer, x, y)
        assert controller.n_experiences == 2
        results.append(model.state_dict())
    assert_identical(*results)


@pytest.mark.parametrize("rule", RULES)
def test_an_experience_ends_after_its_window(rule):
    model = nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 2))
    controller, counts = RateController(rule, boundaries="none", window=3), []
    for _ in range(7):
        step(
            controller,
            model,
            torch.optim.SGD(model.parameters()),
            torch.randn(2, 6),
            torch.arange(2),
        )
        counts.append(controller.n_experiences)
    assert counts == [0, 0, 0, 1, 1, 1, 2]


def test_logits_that_do_not_fit_the_labels_are_refused():
    model, controller = nn.Linear(6, 3), RateController("directional", boundaries="none")
    controller.watch(model)
    with pytest.raises(ValueError, match="from 0 to 9, but the model gave 3 logits"):
        controller.observe(None, torch.arange(10), model(torch.randn(10, 6)))
