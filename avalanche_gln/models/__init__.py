"""Gated linear networks in plain PyTorch, independent of any training framework."""

from avalanche_gln.models._gating.adaptive import AdaptiveGating
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.custom import CustomGating
from avalanche_gln.models._gating.growing import GrowingGating
from avalanche_gln.models._gating.halfspace import HalfspaceGating
from avalanche_gln.models._gating.prototype import PrototypeGating
from avalanche_gln.models._memory import MemoryLimitError
from avalanche_gln.models._network import GatedLinearNetwork
from avalanche_gln.models._random_features import RandomFeatureClassifier

__all__ = [
    "AdaptiveGating",
    "CustomGating",
    "GatedLinearNetwork",
    "Gating",
    "GrowingGating",
    "HalfspaceGating",
    "MemoryLimitError",
    "PrototypeGating",
    "RandomFeatureClassifier",
]
