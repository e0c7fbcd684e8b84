"""Avalanche checkpoints that work with an optimizer and never damage the previous file."""

import os
from contextvars import ContextVar
from copy import copy
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import dill
import torch
from avalanche.checkpointing import maybe_load_checkpoint
from avalanche.logging import CSVLogger
from avalanche.training.determinism.rng_manager import RNGManager
from avalanche.training.templates import BaseSGDTemplate

from avalanche_gln._common.files import archive_is_whole, atomic_write

Strategy = TypeVar("Strategy", bound=BaseSGDTemplate)

_CSV_FILES = ("training_file", "eval_file")
_ACCELERATORS = ("cuda", "mps", "xpu", "mtia", "hpu", "xla")
#: While `load_checkpoint` reads: the logs to wind back, and their rows, if it accepts the file.
_LOGS: ContextVar[dict[str, str]] = ContextVar("logs")


def save_checkpoint(strategy: BaseSGDTemplate, path: str | os.PathLike[str]) -> None:
    """Save any Avalanche strategy, with its plugins and the global random state.

    Call it between calls to ``train``. The file appears whole or not at all, and Avalanche's
    ``maybe_load_checkpoint`` can read it as well as :func:`load_checkpoint`.
    """
    if strategy._eval_streams is not None:
        raise RuntimeError(
            "train() is still running or was interrupted, so this checkpoint would repeat "
            "samples on resuming. Save after train() returns; to keep just the model, save "
            "strategy.model."
        )
    saved = copy(strategy)
    saved._saved_from = type(strategy).__name__
    checkpoint = {
        "strategy": saved,
        "rng_manager": RNGManager,
        "exp_counter": strategy.clock.train_exp_counter,
    }
    with atomic_write(path) as file:
        torch.save(checkpoint, file, SimpleNamespace(__name__=__name__, Pickler=_Pickler))


def load_checkpoint(
    strategy: Strategy,
    path: str | os.PathLike[str],
    *,
    missing_ok: bool = False,
    map_location: str | torch.device | None = None,
) -> tuple[Strategy, int]:
    """Restore ``strategy`` in place; return it and the number of experiences it has finished.

    Its model, optimizer and plugins are replaced by the saved ones. A checkpoint is a pickle,
    which can run code: load only files that you trust.

    Args:
        strategy: a strategy of the class that was saved.
        path: a file written by :func:`save_checkpoint`, or by Avalanche's.
        missing_ok: if there is no such file, return ``(strategy, 0)``.
        map_location: the device for whatever was saved from a GPU.
    """
    path = Path(path).expanduser()
    if not path.exists():
        if missing_ok:
            return strategy, 0
        raise FileNotFoundError(f"There is no checkpoint {path}; missing_ok=True starts afresh.")
    with path.open("rb") as file:
        if not archive_is_whole(file):
            raise ValueError(f"{path} is truncated, damaged or not a checkpoint.")
    # Unpickling sets the global random state, which a refused file must leave as it was.
    random_state = RNGManager.__getstate__()
    logs: dict[str, str] = {}
    token = _LOGS.set(logs)
    try:
        saved, finished = _read(path, map_location)
        name = type(strategy).__name__
        if (saved_from := saved.pop("_saved_from", name)) != name:
            raise ValueError(f"{path} is a checkpoint of {saved_from}, not of {name}.")
    except BaseException:
        RNGManager.__setstate__(random_state)
        raise
    finally:
        _LOGS.reset(token)
    for log, rows in logs.items():
        Path(log).write_text(rows)
    vars(strategy).update(saved)
    return strategy, finished


def _read(path: Path, map_location: str | torch.device | None) -> tuple[dict[str, Any], int]:
    try:
        holder, finished = maybe_load_checkpoint(SimpleNamespace(), path, _moves(map_location))
    except (IndexError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"Cannot read {path} as an Avalanche checkpoint: {error!r}") from error
    return vars(holder), finished


def _moves(target: str | torch.device | None) -> Any:
    """Where each device goes. Avalanche's own map has ``"cuda:0"``, but not ``"cuda"``."""
    if not isinstance(target, str | torch.device):
        return target
    numbers = ["", *(f":{index}" for index in range(128))]
    return {
        kind + number: str(torch.device(target)) for kind in _ACCELERATORS for number in numbers
    }


class _Pickler(dill.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            # Copying torch's classes is what breaks Avalanche's checkpoints. Refer to a class by
            # name, unless it is local to a function and so has none.
            self._byref = "<locals>" not in obj.__qualname__
        elif isinstance(obj, torch.device) and obj.type == "cpu":
            return torch.device, ("cpu",)  # Avalanche's reducer prints a line for each.
        elif isinstance(obj, CSVLogger):
            # Opening its files again empties them, so the rows have to travel along.
            paths = {name: getattr(obj, name).name for name in _CSV_FILES}
            files = {name: (path, Path(path).read_text()) for name, path in paths.items()}
            state = {name: value for name, value in vars(obj).items() if name not in files}
            return _restore_csv_logger, (type(obj), files), state
        return NotImplemented


def _restore_csv_logger(cls: type[CSVLogger], files: dict[str, tuple[str, str]]) -> CSVLogger:
    logger = object.__new__(cls)
    for name, (path, rows) in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        if (postponed := _LOGS.get(None)) is None:
            Path(path).write_text(rows)
        else:
            postponed[path] = rows
        setattr(logger, name, Path(path).open("a"))  # noqa: SIM115 (the logger closes it)
    return logger
