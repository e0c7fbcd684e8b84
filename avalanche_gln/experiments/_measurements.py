"""What a comparison found, as plain data."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 2
DIVERGED = "Training diverged: the weights are no longer finite."


class _Growing:
    """A dataclass whose older pickles lack some fields, which then take their defaults."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)


@dataclass(frozen=True)
class Run(_Growing):
    """One method with one seed. Accuracies are fractions.

    Attributes:
        seed: the run's seed.
        key: a digest of its whole configuration.
        matrix: ``[T, T]``, the accuracy on experience i after training on t. It is NaN, and
            null in a file, where ``evaluate`` left it out.
        untrained: ``[T]``, the accuracies before any training.
        train_seconds: ``[T]``, the training time of each experience.
        cpu_seconds: ``[T]``, the same in processor time, which a busy machine disturbs less.
        sizes: ``"bytes"`` of state after each experience; for a gated network also ``"regions"``
            and ``"prototypes"``.
        machine: where it ran.
        warnings: what the method warned of.
        error: why it failed, in which case it has no measurements.
        predict_seconds: the time per sample of the forward passes in the last evaluation.
        n_tested: ``[T]``, the number of test samples in each experience.
        hits: which of those it got right in the end, as bits in base 64.
        used: the values that the method chose for hyperparameters that were None or "auto".
    """

    seed: int
    key: str
    matrix: list[list[float]] = field(default_factory=list)
    untrained: list[float] = field(default_factory=list)
    train_seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    sizes: dict[str, list[int]] = field(default_factory=dict)
    machine: str = ""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    predict_seconds: float | None = None
    n_tested: list[int] = field(default_factory=list)
    hits: str = ""
    used: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for row in (self.untrained, *self.matrix):
            row[:] = [math.nan if value is None else value for value in row]

    @property
    def diverged(self) -> bool:
        """Whether the weights ended as NaN or infinity. Such a run still counts in the means."""
        return DIVERGED in self.warnings

    def figures(self, n_trained: int | None = None) -> dict[str, float]:
        """``acc``, ``a``, ``bwt``, ``fwt``, ``seconds``, ``cpu_seconds`` and ``bytes``.

        They are those after ``n_trained`` experiences, by default after all. Only then is the
        further figure ``predict_seconds`` not NaN.
        """
        from avalanche_gln.metrics import summarize

        if self.error is not None:
            raise ValueError(f"The run failed, so it has no figures:\n{self.error}")
        n = n_trained or len(self.matrix)
        summary = summarize([row[:n] for row in self.matrix[:n]], self.untrained[:n])
        predict = self.predict_seconds if n == len(self.matrix) else None
        return {name: value.item() for name, value in summary.items()} | {
            "seconds": sum(self.train_seconds[:n]),
            "cpu_seconds": sum(self.cpu_seconds[:n]),
            "bytes": self.sizes["bytes"][n - 1],
            "predict_seconds": math.nan if predict is None else predict,
        }


@dataclass(frozen=True)
class MethodResult(_Growing):
    """One row of the table. The three traits are None where a user's function does not say.

    Attributes:
        label: the row's name.
        name: the built-in method, or the user's function.
        params: all its hyperparameters.
        settings: where they come from: "tuned", "thesis", "untuned" or "custom".
        runs: one per seed, failed ones included.
        trials: each setting that tuning tried: its ``params``, and its ``acc`` on validation
            data, which is None if it failed or diverged.
        flags: why the row should not be taken at face value, such as "near chance".
    """

    label: str
    name: str
    params: dict[str, Any]
    settings: str
    keeps_samples: bool | None
    uses_task_ids: bool | None
    sees_future: bool | None
    runs: list[Run]
    trials: list[dict[str, Any]] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    @property
    def finished(self) -> list[Run]:
        """The runs that did not fail."""
        return [run for run in self.runs if run.error is None]

    def mean(self, figure: str) -> float:
        """The mean over seeds of one of ``Run.figures``; NaN if no run finished."""
        values = self._values(figure)
        return statistics.fmean(values) if values else math.nan

    def std(self, figure: str) -> float:
        """The sample standard deviation over seeds; NaN with fewer than two."""
        values = self._values(figure)
        return statistics.stdev(values) if len(values) > 1 else math.nan

    def mean_matrix(self) -> list[list[float]]:
        """The ``[T, T]`` accuracy matrix, averaged over seeds; empty if no run finished."""
        rows = zip(*(run.matrix for run in self.finished), strict=True)
        return [[statistics.fmean(cell) for cell in zip(*row, strict=True)] for row in rows]

    def _values(self, figure: str) -> list[float]:
        values = [run.figures()[figure] for run in self.finished]
        return [value for value in values if not math.isnan(value)]


@dataclass(frozen=True)
class Results:
    """The data of a ``Comparison``, which is all that tables and plots need."""

    configuration: dict[str, Any]
    versions: dict[str, str]
    methods: list[MethodResult]

    def __getitem__(self, label: str) -> MethodResult:
        for method in self.methods:
            if method.label == label:
                return method
        raise KeyError(f"No row is labelled {label!r}: {[row.label for row in self.methods]}.")

    @property
    def failures(self) -> list[tuple[str, Run]]:
        """Each failed run, with its row's label."""
        return [(row.label, run) for row in self.methods for run in row.runs if run.error]
