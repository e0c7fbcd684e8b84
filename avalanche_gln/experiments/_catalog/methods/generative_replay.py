"""Deep generative replay (Shin et al., 2017), with Avalanche's variational autoencoder."""

from typing import Any

from avalanche_gln._common.checks import flag, real_number, whole_number
from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._context import Context

_MOST_LATENT = 2**14


def build(
    context: Context, generator_lr: float, latent_size: int, distill: bool, **training: Any
) -> Any:
    from avalanche.training import GenerativeReplay
    from avalanche.training.templates import SupervisedTemplate

    from avalanche_gln.experiments._catalog import generator

    solver = gradient.arguments(context, **training)
    latent_size, rate = (
        whole_number("latent_size", latent_size, 1, _MOST_LATENT),
        real_number("generator_lr", generator_lr),
    )
    vae = generator.vae_strategy(context.input_shape, latent_size, rate, solver)
    if flag("distill", distill) or context.scenario == "task":
        return SupervisedTemplate(plugins=[generator.ReplayLoss(vae, distill)], **solver)
    return GenerativeReplay(generator_strategy=vae, **solver)


METHOD = gradient.record(
    build,
    defaults={"generator_lr": 0.003, "latent_size": 16, "distill": False},
    search={"generator_lr": [0.001, 0.003, 0.01]},
)
