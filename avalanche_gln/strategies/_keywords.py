"""Telling a slip among the keywords of ``train`` and ``eval`` from one meant for a plugin.

Avalanche hands every keyword to every hook, and nobody objects to one that nobody reads.
"""

import difflib
import inspect
import warnings
from collections.abc import Collection, Iterable
from typing import Any

from avalanche.training.plugins import ReplayPlugin
from torch.utils.data import DataLoader

_LIBRARIES = ("avalanche", "avalanche_gln")
_HOOKS = ("before_", "after_")
_ADVICE = {
    "batch_size": "Give the strategy train_mb_size or eval_mb_size when you make it.",
    "epochs": "Give the strategy train_epochs when you make it.",
    "collate_fn": "Give it to the data set, whose collate_fn every loader uses.",
    "eval_streams": "Pass the stream as the first argument.",
}


def check_keywords(strategy: Any, call: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword that nothing can read. If the user's code might, warn of a likely slip."""
    unknown = [name for name in given if name not in known]
    if not unknown:
        return
    own_code = [part for part in (strategy, *strategy.plugins) if _is_users(part)]
    declared = {name for part in own_code for name in _hook_parameters(part)}
    if any(isinstance(plugin, ReplayPlugin) for plugin in strategy.plugins):
        declared.add("ffcv_args")  # It reads that one without naming it.
    for name in (name for name in unknown if name not in declared):
        problem = f"{type(strategy).__name__}.{call}() takes no {name!r}."
        advice = _advice(strategy, name, known)
        if not own_code:
            raise TypeError(f"{problem} {advice or 'It takes ' + ', '.join(known) + '.'}")
        if advice:
            warnings.warn(
                f"{problem} {advice} If it is meant for a plugin of yours, name it among the "
                "parameters of a hook.",
                stacklevel=4,
            )


def _advice(strategy: Any, name: str, known: Collection[str]) -> str | None:
    """What to do instead, if the keyword looks as if it were meant for the strategy."""
    if name in _ADVICE:
        return _ADVICE[name]
    if any(name in _parameters(vars(cls).get("__init__")) for cls in type(strategy).__mro__):
        return "Give it to the strategy when you make it."
    if name in _parameters(DataLoader.__init__):
        return "The strategy's loader does not have that option."
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    return f"Did you mean {close[0]!r}?" if close else None


def _is_users(part: Any) -> bool:
    ours = type(part).__module__.partition(".")[0] in _LIBRARIES
    return not ours or any(name.lstrip("_").startswith(_HOOKS) for name in vars(part))


def _hook_parameters(part: Any) -> set[str]:
    hooks = [name for name in dir(part) if name.lstrip("_").startswith(_HOOKS)]
    return {parameter for hook in hooks for parameter in _parameters(getattr(part, hook))}


def _parameters(function: Any) -> Collection[str]:
    return inspect.signature(function).parameters if inspect.isroutine(function) else ()
