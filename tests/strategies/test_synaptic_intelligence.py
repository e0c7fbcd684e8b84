import torch
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from torch import nn
from torch.nn.functional import cross_entropy

from avalanche_gln.strategies import SIPlugin
from avalanche_gln.streams import from_tensors


def test_follows_the_path_integral_written_as_a_plain_loop():
    torch.manual_seed(0)
    pairs = [(torch.randn(12, 4), torch.arange(12) % 3) for _ in range(3)]
    model = nn.Linear(4, 3, bias=False)
    weight = model.weight.detach().clone()
    strategy = Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
        train_mb_size=12,
        train_epochs=4,
        plugins=[SIPlugin(si_lambda=2000.0, eps=1.0)],
        evaluator=EvaluationPlugin(),
    )
    strategy.train(from_tensors(pairs, pairs).train_stream)

    total = torch.zeros_like(weight)
    for x, y in pairs:
        start, path = weight, 0
        for _ in range(4):
            live = weight.clone().requires_grad_()
            penalty = 1000 * (total.clamp(max=0.001) * (live - start) ** 2).sum()
            (gradient,) = torch.autograd.grad(cross_entropy(x @ live.T, y) + penalty, live)
            weight, path = weight - 0.1 * gradient, path + 0.1 * gradient**2
        total = total + path / ((weight - start) ** 2 + 1)
    torch.testing.assert_close(model.weight.detach(), weight)
