"""Asking a gated network how unfamiliar a sample is, and why it answers as it does."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from avalanche_gln._common.turns import reads
from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.inputs import as_labels, as_tensor
from avalanche_gln.models._engine_module import EngineModule
from avalanche_gln.models._explanations import LinearExplanation, SampleExplanation
from avalanche_gln.models._learners.base import Linear


class InspectableModule(EngineModule):
    """The part of `GatedLinearNetwork` that looks into what it has learned."""

    @reads
    def novelty(self, x: ArrayLike, context: ArrayLike | None = None) -> Tensor:
        """How unfamiliar each sample is: ``[batch]`` distances to the nearest stored one.

        It is for the gatings that keep prototypes from the data. With the adaptive one, 1 is the
        typical distance between two samples of a class. The others measure in the units of a
        ``threshold``. Before any learning it is infinite.
        """
        self._require_whole("novelty")
        if not (gating := self._settings.gating)._keeps_samples():
            raise ValueError(
                f"novelty needs prototypes from the data, and {gating!r} has none. Use "
                "AdaptiveGating, GrowingGating or PrototypeGating(prototypes=...)."
            )
        samples = self._read(x, context)
        if self._engine is None or len(samples[0]) == 0:
            return torch.full((len(samples[0]),), torch.inf, device=self._device)
        return torch.from_numpy(self._engine.novelty(samples)).float().to(self._device)

    @reads
    def explain(
        self, x: ArrayLike, context: ArrayLike | None = None, *, target: ArrayLike | None = None
    ) -> LinearExplanation | SampleExplanation:
        """What each sample's logit is made of, on the CPU.

        For the adaptive gating that is stored samples, and for the others one linear function.

        Args:
            x: ``[batch, ...]``.
            context: As for `learn`.
            target: The class to explain, for all samples or for each; by default the predicted one.
        """
        self._require_whole("explain")
        samples = self._read(x, context)
        if self._engine is None or len(samples[0]) == 0:
            raise ValueError("explain needs a network that has learned, and at least one sample.")
        logits = self._engine.predict(samples)
        labels = logits.argmax(axis=1) if target is None else self._targets(target, len(logits))
        found = self._engine.explain(samples, labels)
        shape = as_tensor("x", x).shape[1:] if self.features is None else (-1,)
        inputs = torch.tensor(samples[0]).unflatten(1, shape)
        asked = (
            inputs,
            torch.from_numpy(labels),
            torch.from_numpy(logits[range(len(labels)), labels]),
        )
        parts = {name: torch.from_numpy(value) for name, value in found._asdict().items()}
        if isinstance(found, Linear):
            return LinearExplanation(*asked, parts["weights"].unflatten(1, shape), parts["bias"])
        return SampleExplanation(
            *asked, **parts | {"samples": parts["samples"].unflatten(2, shape)}
        )

    def _require_whole(self, method: str) -> None:
        if not self._shards.is_alone:
            raise ValueError(
                f"{method} needs the whole network: save it, and load it in one process."
            )

    def _targets(self, target: ArrayLike, n_samples: int) -> Array:
        labels = as_labels(as_tensor("target", target).flatten(), None)
        if len(labels) not in (1, n_samples):
            raise ValueError(f"x has {n_samples} samples, but target has {len(labels)} labels.")
        self._known(labels)
        return np.broadcast_to(labels, n_samples).copy()
