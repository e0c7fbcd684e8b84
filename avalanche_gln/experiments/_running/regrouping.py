"""Validation data, other orders of classes and plain samples for a benchmark that is already built.

The experiences are views of the benchmark's own datasets, so their transforms stay.
"""

from functools import reduce
from typing import Any

import numpy as np

from avalanche_gln._common.checks import real_number
from avalanche_gln._reading.collating import Pairs, collates_plainly, has_plain_tuples
from avalanche_gln._reading.dataset import MemoryDataset
from avalanche_gln._reading.regrouped import Regrouped, labels_of
from avalanche_gln._reading.samples import Samples
from avalanche_gln.experiments._context import Context


def is_plain(benchmark: Any) -> bool:
    """Whether Avalanche's own strategies read the benchmark as ours do."""
    first = benchmark.train_stream[0]
    # They train without the data set's collate function if the experience has no task labels.
    collated = collates_plainly(first.dataset) or hasattr(first, "task_labels")
    return collated and has_plain_tuples(first.dataset)


def plain(context: Context) -> Any:
    """The benchmark with ``[x, label, task]`` samples, whatever form its own have."""

    def served(experience: Any, data: Any) -> Any:
        labelled = hasattr(experience, "task_labels")
        tasks = np.array(list(data.targets_task_labels)) if labelled else 0
        return MemoryDataset.over(Pairs(data), labels_of(data), tasks)

    train = [served(one, one.dataset.train()) for one in context.benchmark.train_stream]
    test = [served(one, one.dataset.eval()) for one in context.benchmark.test_stream]
    return _regrouped(context, train, test)


def held_out(context: Context, share: float) -> Any:
    """The benchmark with ``share`` of each class's training data in place of its test data."""
    train, test = [], []
    for experience in context.benchmark.train_stream:
        labels = labels_of(experience.dataset)
        places = Samples.of(np.empty((len(labels), 0), np.float32), labels)
        kept, held = places.hold_out(real_number("validation", share, below=1))
        train.append(experience.dataset.subset(kept.rows.tolist()))
        test.append(experience.dataset.subset(held.rows.tolist()).eval())
    return _regrouped(context, train, test)


def shuffled(context: Context, seed: int) -> Any:
    """The benchmark with its classes dealt anew, as many to each experience as it had."""
    streams = context.benchmark.train_stream, context.benchmark.test_stream
    groups = [np.unique(labels_of(experience.dataset)) for experience in streams[0]]
    classes = np.sort(np.concatenate(groups))
    if context.scenario != "class" or len(np.unique(classes)) < len(classes):
        raise ValueError(
            "Its order of classes cannot be shuffled. That needs a function that takes seed=, or "
            "the class scenario with each class in one experience."
        )
    if context.input_kind == "table":
        raise ValueError(
            "A table is scaled by its first experience, which in another order would be a future "
            "task. Give compare the table's path, or functools.partial(from_table, ...)."
        )
    np.random.RandomState(seed).shuffle(classes)
    dealt = np.split(classes, np.cumsum([len(group) for group in groups])[:-1])
    return _regrouped(context, *(_deal(stream, dealt) for stream in streams))


def _deal(stream: Any, groups: list[np.ndarray]) -> list[Any]:
    sources = [(experience.dataset, labels_of(experience.dataset)) for experience in stream]
    datasets = []
    for group in groups:
        picks = [(data, np.flatnonzero(np.isin(labels, group))) for data, labels in sources]
        parts = [data.subset(pick.tolist()) for data, pick in picks if len(pick)]
        if not parts:
            raise ValueError(f"The classes {group.tolist()} have no test samples.")
        datasets.append(reduce(lambda first, second: first.concat(second), parts))
    return datasets


def _regrouped(context: Context, train: list[Any], test: list[Any]) -> Regrouped:
    benchmark = Regrouped(context.benchmark, train, test)
    benchmark.scenario, benchmark.input_kind = context.scenario, context.input_kind
    return benchmark
