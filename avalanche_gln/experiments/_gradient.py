"""The methods that train the shared MLP by gradient descent."""

import math
from typing import Any

import torch
from avalanche import training
from avalanche.models import MlpVAE
from avalanche.training.plugins import EvaluationPlugin, GenerativeReplayPlugin
from torch import Tensor, nn

from avalanche_gln import strategies
from avalanche_gln._common.checks import one_of, real_number, whole_number
from avalanche_gln.experiments._context import Context

_OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def _common(
    context: Context, *, hidden: list[int], optimizer: str, lr: float, epochs: int, batch_size: int
) -> dict[str, Any]:
    model = context.mlp(hidden)
    kind = _OPTIMIZERS[one_of("optimizer", optimizer, list(_OPTIMIZERS))]
    return {
        "model": model,
        "optimizer": kind(model.parameters(), lr=real_number("lr", lr, math.inf)),
        "criterion": nn.CrossEntropyLoss(),
        "train_epochs": whole_number("epochs", epochs, 1),
        "train_mb_size": whole_number("batch_size", batch_size, 1),
        "eval_mb_size": 1024,
        "device": context.device,
        "evaluator": EvaluationPlugin(),
    }


def _strength(name: str, value: float) -> float:
    return real_number(name, value, math.inf, zero=True)


def naive(context: Context, *plugins: Any, **common: Any) -> Any:
    return training.Naive(plugins=list(plugins), **_common(context, **common))


def cumulative(context: Context, **common: Any) -> Any:
    return training.Cumulative(**_common(context, **common))


def ewc(context: Context, ewc_lambda: float, **common: Any) -> Any:
    strength = _strength("ewc_lambda", ewc_lambda)
    return training.EWC(ewc_lambda=strength, **_common(context, **common))


def online_ewc(context: Context, ewc_lambda: float, decay_factor: float, **common: Any) -> Any:
    return training.EWC(
        ewc_lambda=_strength("ewc_lambda", ewc_lambda),
        mode="online",
        decay_factor=_strength("decay_factor", decay_factor),
        **_common(context, **common),
    )


def si(context: Context, si_lambda: float, eps: float, **common: Any) -> Any:
    eps = real_number("eps", eps, math.inf)
    return naive(context, strategies.SIPlugin(_strength("si_lambda", si_lambda), eps), **common)


def lwf(context: Context, alpha: float, temperature: float, **common: Any) -> Any:
    return training.LwF(
        alpha=_strength("alpha", alpha),
        temperature=real_number("temperature", temperature, math.inf),
        **_common(context, **common),
    )


def agem(context: Context, mem_size: int, sample_size: int, **common: Any) -> Any:
    # Avalanche shares both out among the experiences, and fails once a share is empty.
    n = context.n_experiences
    return training.AGEM(
        patterns_per_exp=whole_number("mem_size", mem_size, n) // n,
        sample_size=whole_number("sample_size", sample_size, n),
        **_common(context, **common),
    )


def replay(context: Context, mem_size: int, **common: Any) -> Any:
    mem_size = whole_number("mem_size", mem_size, 1)
    return training.Replay(mem_size=mem_size, **_common(context, **common))


def isyana(context: Context, rule: str = "published", **params: Any) -> Any:
    own = {name: params.pop(name) for name in ("a", "b", "c", "similarity")}
    return naive(context, strategies.ISYANAPlugin(rule, **own, seed=context.seed), **params)


def protective_isyana(context: Context, **params: Any) -> Any:
    return isyana(context, "protective", **params)


def constant_rate(context: Context, a: float, **common: Any) -> Any:
    return naive(context, strategies.ConstantRatePlugin(a), **common)


def falling_rate(context: Context, a: float, power: float, **common: Any) -> Any:
    return naive(context, strategies.FallingRatePlugin(a, power), **common)


def xdg(context: Context, gated_fraction: float, **common: Any) -> Any:
    return naive(context, strategies.XdGPlugin(gated_fraction, seed=context.seed), **common)


def generative_replay(
    context: Context, generator_lr: float, latent_size: int, **common: Any
) -> Any:
    solver = _common(context, **common)
    latent_size = whole_number("latent_size", latent_size, 1)
    vae = MlpVAE(context.input_shape, latent_size, device=context.device)
    vae.decoder.invTrans = _SeenRange()
    generator = _GeneratorTraining(
        model=vae,
        optimizer=torch.optim.Adam(
            vae.parameters(), real_number("generator_lr", generator_lr, math.inf)
        ),
        train_mb_size=whole_number("batch_size", solver["train_mb_size"], 2),
        train_epochs=solver["train_epochs"],
        device=context.device,
        plugins=[GenerativeReplayPlugin()],
        evaluator=EvaluationPlugin(),
    )
    return training.GenerativeReplay(generator_strategy=generator, **solver)


class _SeenRange(nn.Module):
    """Maps the decoder's 0..1 to the values seen, where Avalanche assumes normalised MNIST."""

    low, high = math.inf, -math.inf

    def widen(self, x: Tensor) -> None:
        self.low, self.high = min(self.low, x.min().item()), max(self.high, x.max().item())

    def forward(self, x: Tensor) -> Tensor:
        return self.low + (self.high - self.low) * x


class _GeneratorTraining(training.VAETraining):
    def make_train_dataloader(self, **kwargs: Any) -> None:
        # The VAE's batch normalisation refuses a last batch of one sample.
        alone = len(self.adapted_dataset) % self.train_mb_size == 1
        super().make_train_dataloader(**kwargs | {"drop_last": alone})

    def _before_training_iteration(self, **kwargs: Any) -> None:
        self.model.decoder.invTrans.widen(self.mb_x)
        super()._before_training_iteration(**kwargs)
