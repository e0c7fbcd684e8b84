"""The loop that embeds whatever the cache lacks."""

from collections.abc import Iterator

import numpy as np
import torch
from tqdm.auto import tqdm

from avalanche_gln.streams._embedding.backbones import Backbone
from avalanche_gln.streams._embedding.cache import Cache
from avalanche_gln.streams._embedding.encoders import Encoder
from avalanche_gln.streams._embedding.inputs import Inputs, Texts

_CHUNK = 256
# Larger batches of images fall out of a processor's cache, and run slower.
_CPU_BATCH = 8
_BATCH = 64


def embed(backbone: Backbone, inputs: Inputs, progress: bool = True) -> tuple[np.ndarray, int]:
    """Float32 vectors ``[samples, width]``, and the bytes of the backbone's weights."""
    keys = inputs.keys()
    place = {key: index for index, key in enumerate(keys)}
    cache = Cache(backbone.fingerprint, place)
    cache.refresh()
    if len(cache.vectors) < len(place):
        with cache.lock():
            cache.refresh()
            if len(cache.vectors) < len(place):
                _fill(cache, place, backbone, inputs, progress)
    return np.stack([cache.vectors[key] for key in keys]), cache.backbone_bytes


def _fill(
    cache: Cache, place: dict[bytes, int], backbone: Backbone, inputs: Inputs, progress: bool
) -> None:
    # The longest come first, so that a lack of memory shows at once.
    missing = sorted(place, key=lambda key: -inputs.length(place[key]))
    small = backbone.device.type == "cpu" and not isinstance(inputs, Texts)
    size = _CPU_BATCH if small else _BATCH
    # Building or running a model may draw random numbers; a run must not depend on the cache.
    with (
        torch.random.fork_rng(devices=[]),
        backbone.running() as encoder,
        tqdm(
            desc=f"Embedding with {backbone.name}",
            total=len(place),
            initial=len(cache.vectors),
            unit=" samples",
            disable=not progress,
        ) as bar,
    ):
        while missing := [key for key in missing if key not in cache.vectors]:
            chunk, parts = missing[:_CHUNK], []
            for part in _encode(encoder, inputs, [place[key] for key in chunk], size):
                parts.append(part)
                bar.update(len(part))
            cache.add(chunk, np.concatenate(parts), encoder.n_bytes)
            cache.refresh()


def _encode(
    encoder: Encoder, inputs: Inputs, indices: list[int], size: int
) -> Iterator[np.ndarray]:
    for start in range(0, len(indices), size):
        batch = inputs.read(indices[start : start + size])
        with torch.inference_mode():
            output = encoder(batch)
        if output.ndim < 2 or len(output) != len(batch):
            raise ValueError(
                f"The backbone must return [batch, features], but gave {list(output.shape)} for "
                f"a batch of {len(batch)}."
            )
        if not output.isfinite().all():
            raise ValueError("The backbone returned NaN or infinity.")
        yield output.flatten(1).float().numpy(force=True).copy()
