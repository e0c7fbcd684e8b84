"""The gating of this project's own network."""

from dataclasses import dataclass

from avalanche_gln.models._gating.base import Gating


@dataclass(frozen=True)
class AdaptiveGating(Gating):
    """A region is the set of prototypes nearest to the sample, and is fitted in closed form.

    It needs no threshold, and neither the data's scale nor its origin matters. Prototypes are
    samples or means of a few, and they merge so that the model stays within the network's
    ``max_memory`` (by default 1 GiB) however long the stream is. All classes share them.
    """
