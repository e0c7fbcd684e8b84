"""An Avalanche benchmark as a LightningDataModule."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from lightning.pytorch import LightningDataModule

from avalanche_gln._common.checks import whole_number
from avalanche_gln._reading.batches import MOST_WORKERS, Batches
from avalanche_gln.lightning._packages import NamesItsPackage
from avalanche_gln.lightning._resuming import Resumable, random_state, reopen_epoch, restore_random


class StreamDataModule(NamesItsPackage, LightningDataModule):
    """Serves a benchmark's training stream, in order, as one Lightning epoch.

    Batches are as the data set collates them, usually ``[x, y, task]``, and never span two
    experiences. Testing has one loader per experience; so has validation, which uses
    ``valid_stream`` or else the test stream. A run that resumes from a checkpoint goes on with the
    very next batch.

    Args:
        benchmark: any Avalanche classification benchmark.
        batch_size: samples per batch.
        train_epochs: passes over each experience before the next begins.
        experience: serve only this training experience, for one ``fit`` per experience.
        shuffle: shuffle within each experience.
        seed: fixes the shuffle, which is then that of a gated strategy with this seed. By
            default it is the seed of a :class:`GLNModule`'s network, and 0 for other modules.
        num_workers: loader processes, for datasets that have transforms or are read from disk.
    """

    def __init__(
        self,
        benchmark: Any,
        batch_size: int = 1024,
        *,
        train_epochs: int = 1,
        experience: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        num_workers: int = 0,
    ) -> None:
        super().__init__()
        if not (hasattr(benchmark, "train_stream") and hasattr(benchmark, "test_stream")):
            raise TypeError(f"Expected an Avalanche benchmark, not {type(benchmark).__name__}.")
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._train_epochs = whole_number("train_epochs", train_epochs, 1)
        datasets = dict(enumerate(part.dataset.train() for part in benchmark.train_stream))
        if experience is not None and experience not in datasets:
            raise ValueError(f"experience must be from 0 to {len(datasets) - 1}: {experience!r}.")
        self.benchmark = benchmark
        self._experience = experience
        self._datasets = datasets if experience is None else {experience: datasets[experience]}
        self._shuffle = bool(shuffle)
        self._seed = None if seed is None else int(seed)
        self._num_workers = whole_number("num_workers", num_workers, 0, MOST_WORKERS)
        lengths = (-(-len(data) // batch_size) * train_epochs for data in self._datasets.values())
        self._ends = list(accumulate(lengths))
        self._resumed: dict[str, Any] | None = None

    def experience_at(self, batch_idx: int) -> int:
        """The experience of a training batch; one past the last for a batch beyond the end."""
        return (self._experience or 0) + bisect_right(self._ends, batch_idx)

    def train_dataloader(self) -> Resumable:
        """All the training batches."""
        if self._resumed is not None and self.trainer is not None:
            reopen_epoch(self.trainer)
        return Resumable(self._training_batches, self._ends[-1])

    def val_dataloader(self) -> list[Batches]:
        """One loader for each experience of ``valid_stream``, or else of the test stream."""
        return self._in_order(getattr(self.benchmark, "valid_stream", self.benchmark.test_stream))

    def test_dataloader(self) -> list[Batches]:
        """One loader for each test experience."""
        return self._in_order(self.benchmark.test_stream)

    predict_dataloader = test_dataloader

    def setup(self, stage: str) -> None:
        """Forget any checkpoint of an earlier run."""
        self._resumed = None

    def state_dict(self) -> dict[str, Any]:
        """What fixes the order, and torch's random state, which Lightning does not keep."""
        return {"order": self._order(), "random": random_state(self.trainer)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Keep the state until training resumes."""
        self._resumed = state_dict

    def _in_order(self, stream: Any) -> list[Batches]:
        size, workers = self._batch_size, self._num_workers
        return [Batches(part.dataset.eval(), size, num_workers=workers) for part in stream]

    def _order(self) -> dict[str, Any]:
        seed = self._seed
        if seed is None:
            network = getattr(self.trainer and self.trainer.lightning_module, "network", None)
            seed = getattr(network, "seed", 0)
        return {
            "batch_size": self._batch_size,
            "train_epochs": self._train_epochs,
            "experience": self._experience,
            "seed": seed if self._shuffle else None,
            "lengths": [len(data) for data in self._datasets.values()],
        }

    def _training_batches(self) -> Iterator[Any]:
        # This runs at the first batch, by when Lightning has restored its own count of batches.
        # Going by that count, we cannot disagree with it about where the checkpoint was taken.
        epoch, skip = 0, 0
        if self.trainer is not None and self.trainer.training:
            epoch = self.trainer.current_epoch
            skip = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
            self._resume(mid_epoch=skip > 0)
        size, seed = self._batch_size, self._order()["seed"]
        for number, dataset in self._datasets.items():
            batches = Batches(dataset, size, seed, number, num_workers=self._num_workers)
            for repeat in range(self._train_epochs):
                batches.epoch = epoch * self._train_epochs + repeat
                if skip < len(batches):
                    yield from batches.from_batch(skip)
                skip = max(skip - len(batches), 0)

    def _resume(self, mid_epoch: bool) -> None:
        saved, self._resumed = self._resumed, None
        if saved is None or self.trainer is None:
            return
        for name, value in self._order().items():
            if mid_epoch and saved["order"][name] != value:
                raise ValueError(
                    f"The checkpoint was taken with {name}={saved['order'][name]!r}; resuming "
                    f"with {value!r} would repeat some samples and skip others."
                )
        restore_random(self.trainer, saved["random"])
