"""RanPAC on frozen features (McDonnell et al., 2023)."""

from functools import partial

from avalanche_gln.experiments._catalog import closed_form
from avalanche_gln.experiments._catalog.record import Record

METHOD = Record(
    partial(closed_form.strategy, model_name="RanPACClassifier"),
    defaults={"n_features": 5000, "ridge": None},
    search={"ridge": [None, 0.001, 0.01, 0.1, 1.0]},
)
