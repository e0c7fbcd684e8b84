"""Gated Linear Networks and ISYANA for continual learning with Avalanche and Lightning."""

__version__ = "0.1.0"
