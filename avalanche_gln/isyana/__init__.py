"""ISYANA's per-neuron learning rates, free of any training framework.

Mao, Weng, Pratama and Yapp, "Continual Learning via Inter-Task Synaptic Mapping" (2021).
"""

from avalanche_gln.isyana._controller import RateController
from avalanche_gln.isyana._relevance import symmetric_uncertainty
from avalanche_gln.isyana._similarity import gaussian_kl

__all__ = ["RateController", "gaussian_kl", "symmetric_uncertainty"]
