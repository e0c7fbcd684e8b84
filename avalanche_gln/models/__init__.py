"""Gated linear networks in plain PyTorch, independent of any training framework."""

from avalanche_gln._common.moved import keep_old_names
from avalanche_gln.models._explanations import LinearExplanation, SampleExplanation
from avalanche_gln.models._fecam import FeCAMClassifier
from avalanche_gln.models._gating.adaptive import AdaptiveGating
from avalanche_gln.models._gating.base import Gating
from avalanche_gln.models._gating.custom import CustomGating
from avalanche_gln.models._gating.growing import GrowingGating
from avalanche_gln.models._gating.halfspace import HalfspaceGating
from avalanche_gln.models._gating.prototype import PrototypeGating
from avalanche_gln.models._klda import KLDAClassifier
from avalanche_gln.models._nearest_mean import NearestMeanClassifier
from avalanche_gln.models._network import GatedLinearNetwork
from avalanche_gln.models._online import OnlineClassifier
from avalanche_gln.models._random_features import RandomFeatureClassifier
from avalanche_gln.models._ranpac import RanPACClassifier
from avalanche_gln.models._runtime import settings as _settings
from avalanche_gln.models._runtime import sharding as _team
from avalanche_gln.models._runtime import standardize as _standardize
from avalanche_gln.models._runtime.budget import MemoryLimitError

__all__ = [
    "AdaptiveGating",
    "CustomGating",
    "FeCAMClassifier",
    "GatedLinearNetwork",
    "Gating",
    "GrowingGating",
    "HalfspaceGating",
    "KLDAClassifier",
    "LinearExplanation",
    "MemoryLimitError",
    "NearestMeanClassifier",
    "OnlineClassifier",
    "PrototypeGating",
    "RanPACClassifier",
    "RandomFeatureClassifier",
    "SampleExplanation",
]

keep_old_names(__name__, _settings=_settings, _standardize=_standardize, _team=_team)
