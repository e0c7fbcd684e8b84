"""ISYANA's factors, capacity and task similarity in TensorBoard.

They go to the TensorBoard loggers alone: through the evaluator, text loggers would print every
factor, and ``eval()`` would return them among the accuracies.
"""

from typing import Any

from avalanche.logging import TensorboardLogger
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from avalanche_gln.isyana import RateController


def log_factors(strategy: Any, controller: RateController) -> None:
    """Log each layer's factors as a histogram, and their mean."""
    for logger in _loggers(strategy):
        step = strategy.clock.train_iterations
        for name, factors in controller.factors.items():
            logger.log_single_metric(f"ISYANA/factors/{name}", factors, step)
            logger.log_single_metric(f"ISYANA/mean_factor/{name}", float(factors.mean()), step)


def log_capacity(strategy: Any, controller: RateController) -> None:
    """Log the share of each layer's capacity that old experiences have used up."""
    for logger in _loggers(strategy):
        step = strategy.clock.train_iterations
        for name, share in controller.capacity_used.items():
            logger.log_single_metric(f"ISYANA/capacity_used/{name}", share, step)


def log_similarity(strategy: Any, controller: RateController) -> None:
    """Log the similarity between experiences as a heat map."""
    loggers = _loggers(strategy)
    if not loggers or (matrix := controller.task_similarity) is None:
        return
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix.numpy(), vmin=0, vmax=1), label="Task similarity (TT)")
    axes.set(xlabel="Earlier experience", ylabel="Experience")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for logger in loggers:
        logger.log_single_metric("ISYANA/task_similarity", figure, strategy.clock.train_iterations)


def _loggers(strategy: Any) -> list[TensorboardLogger]:
    loggers = getattr(strategy.evaluator, "loggers", [])
    return [logger for logger in loggers if isinstance(logger, TensorboardLogger)]
