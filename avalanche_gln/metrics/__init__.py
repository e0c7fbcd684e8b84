"""The accuracy matrix of continual learning and its summaries, for torchmetrics."""

from avalanche_gln.metrics._accuracy_matrix import AccuracyMatrix
from avalanche_gln.metrics._summaries import summarize

__all__ = ["AccuracyMatrix", "summarize"]
