"""Fitting Avalanche's replay to a batch size that was chosen for speed."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from avalanche.training.plugins import ReplayPlugin


@contextmanager
def replay_in_proportion(strategy: Any) -> Iterator[None]:
    """Have a ``ReplayPlugin`` add no more old samples to a batch than it can have new ones.

    Without a ``batch_size_mem`` it would add ``train_mb_size``, however small the experience is.
    """
    plugins = [
        p for p in strategy.plugins if isinstance(p, ReplayPlugin) and p.batch_size_mem is None
    ]
    try:
        for plugin in plugins:
            new = len(strategy.experience.dataset)
            if isinstance(plugin.batch_size, int):
                new = min(new, plugin.batch_size)
            plugin.batch_size_mem = min(strategy.train_mb_size, max(new, _fewest(plugin)))
        yield
    finally:
        for plugin in plugins:
            plugin.batch_size_mem = None


def warn_of_dropped_options(loader: Any, options: Mapping[str, Any]) -> None:
    """Name the ``options`` that one of Avalanche's loaders, put in by a plugin, was not given."""
    taken = getattr(loader, "loader_kwargs", options)
    if dropped := [name for name, value in options.items() if value and name not in taken]:
        warnings.warn(
            f"A plugin has put in a {type(loader).__name__}, which ignores {', '.join(dropped)}.",
            stacklevel=2,
        )


def _fewest(plugin: ReplayPlugin) -> int:
    """A loader that balances tasks needs a sample of each."""
    if not plugin.task_balanced_dataloader or len(plugin.storage_policy.buffer) == 0:
        return 1
    return len(plugin.storage_policy.buffer.targets_task_labels.uniques)
