"""The gating of this project's own network."""

from dataclasses import dataclass

from avalanche_gln._common.checks import real_number
from avalanche_gln.models._gating.base import Gating


@dataclass(frozen=True)
class AdaptiveGating(Gating):
    """A region is the stored samples nearest to the context, in a metric learned from the stream.

    It needs no threshold, and neither the features' units nor their origin matters. Samples are
    stored ever more coarsely, so that the model stays within the network's ``max_memory`` (by
    default 1 GiB) however long the stream is. All classes share them.

    Args:
        half_life: For streams that drift: the number of later samples after which one counts
            about half. After five half-lives it is dropped. By default nothing fades.
    """

    half_life: float | None = None

    def __post_init__(self) -> None:
        if self.half_life is not None:
            if (half_life := real_number("half_life", self.half_life, 1e8)) < 1:
                raise ValueError(
                    f"half_life is in samples and must be at least 1, not {half_life}."
                )
            object.__setattr__(self, "half_life", half_life)

    def _keeps_samples(self) -> bool:
        return True
