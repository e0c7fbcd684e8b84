"""ISYANA with this project's directional rule."""

from functools import partial

from avalanche_gln.experiments._catalog import gradient
from avalanche_gln.experiments._catalog.methods import isyana

METHOD = gradient.record(
    partial(isyana.build, rule="directional"),
    defaults={"a": 1.0, "b": None, "boost": 10.0, "rank": 256} | isyana.BOUNDARIES,
    search={"lr": [0.03, 0.1], "b": [0.3, 1.0, 3.0], "boost": [10.0, 30.0]},
)
