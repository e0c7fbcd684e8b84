"""Noticing from a model's errors that its stream has moved on."""

import math
from dataclasses import dataclass

#: The change to look for: the odds of an error grow by this factor.
_ODDS = 3.0
#: The log-likelihood ratio at which it counts as found. Chance reaches it once in e^15 tries.
_EVIDENCE = 15.0
#: Below this error rate, the noise of training itself would pass for a change.
_FLOOR = 0.03


@dataclass
class ChangeDetector:
    """Page's cumulative-sum test (1954) for a rise in the error rate.

    Attributes:
        error_rate: a mean that leans on the latest quarter of the experience. Its memory grows
            with the experience, so that it forgets the poor start and yet lags a gradual change.
        evidence: for a rise, in nats.
    """

    n_batches: int = 0
    n_samples: int = 0
    error_rate: float = 1.0
    evidence: float = 0.0

    def has_changed(self, n_errors: int, n_samples: int) -> bool:
        """Take in a batch, and say whether it belongs to a new experience."""
        self.n_batches += 1
        self.n_samples += n_samples
        usual = max(self.error_rate, _FLOOR)
        gain = n_errors * math.log(_ODDS) - n_samples * math.log1p((_ODDS - 1) * usual)
        self.evidence = max(self.evidence + gain, 0.0)
        if n_samples:
            # The hundred keep a few lucky samples at the start from setting the rate.
            share = 1 - (1 - n_samples / (self.n_samples + 100)) ** 4
            self.error_rate += share * (n_errors / n_samples - self.error_rate)
        return self.evidence > _EVIDENCE
