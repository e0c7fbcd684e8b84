"""What Avalanche's generative replay lacks: any range of inputs, several heads, soft labels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from avalanche.models import MlpVAE, MultiTaskModule
from avalanche.training import VAETraining
from avalanche.training.plugins import EvaluationPlugin, GenerativeReplayPlugin
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from avalanche_gln._common.checks import whole_number

_TEMPERATURE = 2


def vae_strategy(shape: Sequence[int], latent_size: int, lr: float, solver: dict[str, Any]) -> Any:
    """The strategy that trains the generator, on the schedule of the ``solver``'s arguments."""
    vae = MlpVAE(shape, latent_size, device=solver["device"])
    vae.decoder.invTrans = _SeenRange()
    return _GeneratorTraining(
        model=vae,
        optimizer=torch.optim.Adam(vae.parameters(), lr),
        train_mb_size=whole_number("batch_size", solver["train_mb_size"], 2),
        train_epochs=solver["train_epochs"],
        device=solver["device"],
        plugins=[GenerativeReplayPlugin()],
        evaluator=EvaluationPlugin(),
    )


class ReplayLoss(GenerativeReplayPlugin):
    """Replays through the loss, where Avalanche appends samples with one hard label to the batch.

    Each head of the previous model labels the generated inputs, with its most likely class or, to
    ``distill``, its probabilities. Experience t weighs its own data by 1/t and these by the rest.
    """

    def __init__(self, generator_strategy: Any, distill: bool) -> None:
        super().__init__(generator_strategy, is_weighted_replay=True)
        self.distill = distill

    def before_backward(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        if self.untrained_solver:
            return
        n_old = strategy.clock.train_exp_counter
        with torch.no_grad():
            x = self.old_generator.generate(len(strategy.mb_x))
            targets = _heads(self.old_model, x)[:n_old]  # The copy already has the new head.
        losses = list(map(self._loss, _heads(strategy.model, x), targets))
        strategy.loss = (strategy.loss + n_old * sum(losses) / len(losses)) / (n_old + 1)

    def after_training_exp(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self.generator_strategy.train(strategy.experience)
        super().after_training_exp(strategy, *args, **kwargs)

    def _loss(self, logits: Tensor, target: Tensor) -> Tensor:
        if not self.distill:
            return cross_entropy(logits, target.argmax(dim=1))
        soft = (target / _TEMPERATURE).softmax(dim=1)
        return _TEMPERATURE**2 * cross_entropy(logits / _TEMPERATURE, soft)


def _heads(model: nn.Module, x: Tensor) -> list[Tensor]:
    """Each head's ``[batch, classes]`` logits, in the order of the tasks."""
    if not isinstance(model, MultiTaskModule):
        return [model(x)]
    return [logits for _, logits in sorted(model(x, None).items())]


class _SeenRange(nn.Module):
    """Maps the decoder's 0..1 to the values seen, where Avalanche assumes normalised MNIST."""

    low, high = math.inf, -math.inf

    def widen(self, x: Tensor) -> None:
        self.low, self.high = min(self.low, x.min().item()), max(self.high, x.max().item())

    def forward(self, x: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * x


class _GeneratorTraining(VAETraining):
    def make_train_dataloader(self, **kwargs: Any) -> None:
        # The VAE's batch normalisation refuses a last batch of one sample.
        alone = len(self.adapted_dataset) % self.train_mb_size == 1
        super().make_train_dataloader(**kwargs | {"drop_last": alone})

    def _before_training_iteration(self, **kwargs: Any) -> None:
        self.model.decoder.invTrans.widen(self.mb_x)
        super()._before_training_iteration(**kwargs)
