"""Hyperparameters chosen on validation data. Written by ``benchmarks/tune.py``."""

from typing import Any

TUNED: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
