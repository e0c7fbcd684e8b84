"""The published architecture over gates that grow, whose regions can be pruned."""

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.inputs import LARGEST_VALUE
from avalanche_gln.models._gating.growing_router import GrowingRouter
from avalanche_gln.models._learners.one_against_all import Limits, OneAgainstAll


class GrowingLearner(OneAgainstAll):
    """Each region was founded by a sample, which is its prototype."""

    router: GrowingRouter
    # The thesis clips nothing. These lie far beyond what raw pixels reach, and only stop overflow.
    limits = Limits(saturation=float("inf"), inputs=LARGEST_VALUE, weights=1e18)
    has_founders = True

    def founders(self) -> tuple[Array, Array]:
        return self.router.pool.rows, self.router.members.values

    def prune(self, max_count: int) -> int:
        visits = self.regions.visits
        keep = visits > max_count
        keep[range(len(visits)), visits.argmax(axis=1)] = True  # Every neuron keeps a region.
        before = self.n_regions
        if self.classes:
            self.router.keep(keep)
            self.regions.keep(keep, self.router.capacity)
        return before - self.n_regions

    @property
    def chosen(self) -> dict[str, float]:
        return {"threshold": self.router.threshold} if self.router.is_automatic else {}

    def warning(self, n_samples: int) -> str | None:
        if len(self.router.pool) == 0 or self.router.pool.ids[0] != 0:
            return None
        # The first class's output neuron is never dropped, so it has met every sample.
        n_prototypes = self.router.sizes[self.router.per_class - 1]
        if n_prototypes >= 0.99 * n_samples:
            finding, cure = "too small: practically every one", "raise"
        elif n_prototypes == 1:
            finding, cure = "too large: none, after the very first,", "lower"
        else:
            return None
        return (
            f"threshold={self.router.threshold:.4g} looks {finding} of the first {n_samples} "
            f"samples became a prototype. Check the scale of the data, and {cure} the threshold."
        )
