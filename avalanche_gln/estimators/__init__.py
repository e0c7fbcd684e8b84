"""Gated networks as a scikit-learn classifier. It imports neither Avalanche nor Lightning."""

from avalanche_gln.estimators._classifier import GLNClassifier

__all__ = ["GLNClassifier"]
