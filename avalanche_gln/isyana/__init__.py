"""ISYANA's learning rates, for each neuron or for each direction, free of any training framework.

Mao, Weng, Pratama and Yapp, "Continual Learning via Inter-Task Synaptic Mapping" (2021).
"""

from avalanche_gln._common.moved import keep_old_names
from avalanche_gln._neurons import layers, steps
from avalanche_gln.isyana._controller import RateController
from avalanche_gln.isyana._relevance import symmetric_uncertainty

__all__ = ["RateController", "symmetric_uncertainty"]

keep_old_names(__name__, _layers=layers, _steps=steps)
