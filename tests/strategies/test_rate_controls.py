import pytest
import torch

from avalanche_gln.strategies import ConstantRatePlugin, FallingRatePlugin
from tests.isyana.helpers import is_clean
from tests.strategies.gradient_cases import assert_same_weights, digits, make_strategy

pytestmark = pytest.mark.filterwarnings("ignore:No loggers specified")


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
@pytest.mark.parametrize(
    ("make", "factors"),
    [
        (lambda: ConstantRatePlugin(3), [3, 3, 3]),
        (lambda: FallingRatePlugin(3, 2), [3, 3 / 4, 3 / 9]),
    ],
)
def test_a_control_equals_a_parameter_group_for_the_hidden_weights(make, factors, optimizer):
    def grouped(parameters, lr):
        first, bias, second, *rest = parameters
        return optimizer([{"params": [first, second]}, {"params": [bias, *rest]}], lr)

    controlled = make_strategy("single", [make()], optimizer=optimizer, lr=0.01)
    plain = make_strategy("single", [], optimizer=grouped, lr=0.01)
    # The order of training counts, not the experience's own number.
    for number, factor in zip((4, 0, 2), factors, strict=True):
        plain.optimizer.param_groups[0]["lr"] = 0.01 * factor
        for strategy in (controlled, plain):
            torch.manual_seed(number)
            strategy.train(digits("class").train_stream[number], pin_memory=False)
    assert_same_weights(controlled, plain, 1e-5)
    assert is_clean(controlled.model)


def test_two_plugins_multiply():
    pair, single = [ConstantRatePlugin(3), ConstantRatePlugin(0.1)], [ConstantRatePlugin(0.3)]
    runs = []
    for plugins in (pair, single):
        runs.append(make_strategy("single", plugins))
        runs[-1].train(digits().train_stream[0], pin_memory=False)
    assert_same_weights(*runs, 1e-6)


@pytest.mark.parametrize("arguments", [{"a": 0}, {"a": float("nan")}, {"power": -1}])
def test_senseless_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        FallingRatePlugin(**arguments)
