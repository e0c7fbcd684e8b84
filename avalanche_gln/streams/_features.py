"""Any benchmark, with each sample replaced by its embedding."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from avalanche_gln._reading.collating import read_sample
from avalanche_gln._reading.reader import direct_reader
from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import Benchmark
from avalanche_gln.streams._embedding import Arrays, Features, Pixels, Texts, embed, open_backbone
from avalanche_gln.streams._split import usual_scenario

# How many samples are looked at to tell what a data set holds. All are checked as they are read.
_GLANCE = 64


def with_features(
    benchmark: Any,
    module_or_name: Features,
    *,
    device: str | torch.device = "cpu",
    progress: bool = True,
) -> Benchmark:
    """Embed a classification benchmark, ours or Avalanche's, with a frozen backbone.

    Each sample is embedded once and kept in a cache on disk. The streams, the order of samples,
    the labels and the task labels stay as they are. Samples are read with their evaluation
    transforms, so there is no augmentation.

    Args:
        benchmark: it has a ``train_stream`` and a ``test_stream``.
        module_or_name: the name or folder of a timm, transformers or sentence-transformers model,
            which brings its own preprocessing. Or a module, which gets the samples as they are
            served, ``[batch, ...]``, and returns ``[batch, features]``. It runs in evaluation
            mode. If it has an ``nn.Embedding``, samples of whole numbers reach it as int64.
        device: where the backbone runs.
        progress: show a progress bar while embedding.

    Example:
        >>> from avalanche_gln.streams import split_digits
        >>> backbone = nn.Sequential(nn.Flatten(), nn.Linear(64, 16))
        >>> with_features(split_digits(), backbone, progress=False).input_shape
        (16,)
    """
    if not {"train", "test"} <= set(getattr(benchmark, "streams", ())):
        raise ValueError(
            f"benchmark needs a train and a test stream, which {type(benchmark).__name__} lacks."
        )
    streams = {
        name: [experience.dataset for experience in stream]
        for name, stream in benchmark.streams.items()
    }
    datasets = [dataset for stream in streams.values() for dataset in stream]
    rows = _Rows([dataset.eval() for dataset in datasets])
    if not isinstance(module_or_name, nn.Module) and _is_normalised(rows):
        # The model normalises in its own way. Frozen transforms, such as a permutation, stay.
        # After eval(), Avalanche would miss the transforms of the datasets nested inside.
        rows = _Rows([dataset.remove_current_transform_group() for dataset in datasets])
    vectors, size = embed_rows(rows, module_or_name, device, progress)

    places = iter(np.split(np.arange(len(rows)), rows.starts[1:-1]))
    parts = {
        name: [Samples(vectors, _labels(data.eval()), next(places)) for data in stream]
        for name, stream in streams.items()
    }
    tasks = {name: [_tasks(data) for data in stream] for name, stream in streams.items()}
    train, test = parts.pop("train"), parts.pop("test")
    if isinstance(benchmark, Benchmark):
        scenario = benchmark.scenario
    else:
        several = len(np.unique(np.concatenate(tasks["train"]))) > 1
        scenario = "task" if several else usual_scenario(train)
    return Benchmark(
        train,
        test,
        scenario,
        class_names=getattr(benchmark, "class_names", None),
        input_kind="embeddings",
        backbone_bytes=size + getattr(benchmark, "backbone_bytes", 0),
        task_labels=tasks,
        other_streams=parts,
    )


def embed_rows(
    rows: Any, features: Features, device: str | torch.device, progress: bool
) -> tuple[np.ndarray, int]:
    """Vectors ``[len(rows), width]`` for arrays or strings, and the bytes of the backbone."""
    if isinstance(rows[0], str):
        return embed(open_backbone(features, "text", device), Texts(rows), progress)
    glance = _glance(rows)
    whole = bool((glance == np.floor(glance)).all())
    if isinstance(features, nn.Module):
        tables = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in features.modules())
        inputs: Any = Arrays(rows, token_ids=tables and whole and rows[0].ndim < 3)
    else:
        inputs = Pixels(rows, brightest=255 if whole and glance.max() > 1 else 1)
        inputs.read([0])  # Samples that are no images are refused before any download.
    return embed(open_backbone(features, "images", device), inputs, progress)


class _Rows(Sequence[Any]):
    """The inputs of several datasets, one after the other, each read when it is asked for."""

    def __init__(self, datasets: list[Any]) -> None:
        self._datasets = datasets
        self.starts = [0, *accumulate(map(len, datasets))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: Any) -> Any:
        number = bisect_right(self.starts, index) - 1
        x, _ = read_sample(self._datasets[number], index - self.starts[number])
        if isinstance(x, Image.Image):
            image = x if x.mode == "L" else x.convert("RGB")
            return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        if isinstance(x, str):
            return x
        array = x.numpy(force=True) if isinstance(x, Tensor) else np.asarray(x)
        # Only the bytes of a PIL image are known to stand for 0..1.
        return array.astype(np.float32) if array.dtype == np.uint8 else array


def _glance(rows: Any) -> np.ndarray:
    places = np.linspace(0, len(rows) - 1, _GLANCE).astype(int).tolist()
    return np.concatenate([np.ravel(rows[place]) for place in places])


def _is_normalised(rows: _Rows) -> bool:
    if isinstance(rows[0], str):
        return False
    glance = _glance(rows)
    return bool(glance.min() < 0 or (glance.max() > 1 and (glance != np.floor(glance)).any()))


def _labels(dataset: Any) -> np.ndarray:
    # A target transform would change the labels that are served, and not ``targets``.
    if (reader := direct_reader(dataset)) is not None and len(reader.sources) == 1:
        return reader.sources[0].labels[reader.position]
    return np.array([read_sample(dataset, i)[1] for i in range(len(dataset))], dtype=np.int64)


def _tasks(dataset: Any) -> np.ndarray:
    if (reader := direct_reader(dataset)) is not None:
        return reader.tasks
    tasks = getattr(dataset, "targets_task_labels", [0] * len(dataset))
    return np.array([int(task) for task in tasks], dtype=np.int64)
