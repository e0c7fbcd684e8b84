"""Looking into a built benchmark: what it is, a digest of it, and what guessing would score."""

import hashlib
from typing import Any

import numpy as np
import torch

from avalanche_gln import streams
from avalanche_gln._reading.collating import read_batch
from avalanche_gln._reading.reader import direct_reader
from avalanche_gln._reading.regrouped import labels_of
from avalanche_gln.experiments._context import Context

_PROBES = 64
_REHEARSAL_SAMPLES = 32
_MOST_EXPERIENCES, _MOST_CLASSES = 1_000, 100_000


def describe(benchmark: Any) -> Context:
    """The benchmark with its scenario and sizes, if it can fill an accuracy matrix."""
    if not (hasattr(benchmark, "train_stream") and hasattr(benchmark, "test_stream")):
        raise ValueError(f"{type(benchmark).__name__} has no train_stream and test_stream.")
    train, test = list(benchmark.train_stream), list(benchmark.test_stream)
    if not train or len(train) != len(test):
        raise ValueError(
            "An accuracy matrix needs a test experience for each training experience, "
            f"but there are {len(test)} and {len(train)}."
        )
    if len(train) > _MOST_EXPERIENCES:
        raise ValueError(
            f"It has {len(train):,} experiences, and the limit is {_MOST_EXPERIENCES:,}: each is "
            "tested after each."
        )
    if not all(len(experience.dataset) for experience in train + test):
        raise ValueError("One of its experiences has no samples.")
    first = read_batch(train[0].dataset, [0])
    if first.context is not None:
        raise ValueError("Its samples have a 'context', which only gated networks could use.")
    labels = [set(labels_of(experience.dataset).tolist()) for experience in train + test]
    scenario = getattr(benchmark, "scenario", None) or _scenario(train, labels[: len(train)])
    shape = tuple(first.x.shape[1:])
    n_classes, kind = 1 + max(map(max, labels)), getattr(benchmark, "input_kind", None)
    if n_classes > _MOST_CLASSES:
        raise ValueError(
            f"It has the label {n_classes - 1:,}, but labels must be below {_MOST_CLASSES:,}. "
            "Number the classes from 0."
        )
    return Context(benchmark, scenario, shape, n_classes, len(train), input_kind=kind)


def chance(context: Context) -> tuple[float, list[float]]:
    """What guessing scores: ACC at the end, and each experience's accuracy just after training it.

    At the end the guess is the commonest test label, for each head. Just after an experience it is
    that experience's commonest label, as often as its classes are among all those seen so far.
    """
    tests = [labels_of(experience.dataset) for experience in context.benchmark.test_stream]
    shares = np.array([np.bincount(y, minlength=context.n_classes) / len(y) for y in tests])
    commonest, present = shares.max(axis=1), shares > 0
    if context.scenario == "task":
        return float(commonest.mean()), commonest.tolist()
    seen = np.logical_or.accumulate(present).sum(axis=1)
    return float(shares.mean(axis=0).max()), (commonest * present.sum(axis=1) / seen).tolist()


def class_names(context: Context) -> list[list[str]]:
    """The names of each training experience's classes, or else their labels."""
    names = getattr(context.benchmark, "class_names", None)
    own = [np.unique(labels_of(one.dataset)).tolist() for one in context.benchmark.train_stream]
    return [[str(names[label] if names else label) for label in labels] for labels in own]


def _scenario(train: list[Any], labels: list[set[int]]) -> str:
    if any(task for experience in train for task in getattr(experience, "task_labels", ())):
        return "task"
    return "domain" if all(own == labels[0] for own in labels) else "class"


def fingerprint(benchmark: Any) -> str:
    """Covers every label, and every input of our streams or a spread of those of any other."""
    # The backbone's size is part of a run's State.
    digest, hashed = hashlib.sha256(b"%d" % getattr(benchmark, "backbone_bytes", 0)), set()
    for experience in (*benchmark.train_stream, *benchmark.test_stream):
        dataset = experience.dataset
        arrays = [labels_of(dataset), np.array(sorted(getattr(experience, "task_labels", ())))]
        if (reader := direct_reader(dataset)) is not None:
            arrays += [reader.source, reader.position]
            for samples in reader.sources:
                # Experiences often share one array.
                arrays += [samples.rows] + ([] if id(samples.data) in hashed else [samples.data])
                hashed.add(id(samples.data))
        arrays.append(_spread(dataset, _PROBES)[0].float().numpy())
        for array in arrays:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _spread(dataset: Any, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    places = np.unique(np.linspace(0, len(dataset) - 1, count).astype(int))
    batch = read_batch(dataset, places.tolist())
    return batch.x, batch.y.long()


def miniature(context: Context) -> streams.Benchmark:
    """The first two experiences, cut down to a few samples: enough to try a method on."""
    first = [context.benchmark.train_stream[i] for i in range(min(context.n_experiences, 2))]
    pairs = [_spread(experience.dataset, _REHEARSAL_SAMPLES) for experience in first]
    scenario: Any = context.scenario
    return streams.from_tensors(pairs, pairs, scenario)
