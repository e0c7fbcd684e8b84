"""FeCAM (Goswami et al., 2023)."""

from functools import partial

from avalanche_gln.experiments._catalog import closed_form
from avalanche_gln.experiments._catalog.record import Record

METHOD = Record(
    partial(closed_form.strategy, model_name="FeCAMClassifier"),
    defaults={"shrinkage": 3.0, "power": 1.0, "normalize": True},
    search={"shrinkage": [0.03, 0.3, 1.0, 3.0, 10.0], "power": [0.5, 1.0]},
    by_input={"table": {"shrinkage": 0.03, "normalize": False}},
)
