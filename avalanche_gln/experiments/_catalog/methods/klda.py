"""Kernel linear discriminant analysis (Momeni, Mazumder and Liu, 2025)."""

from functools import partial

from avalanche_gln.experiments._catalog import closed_form
from avalanche_gln.experiments._catalog.record import Record

METHOD = Record(
    partial(closed_form.strategy, model_name="KLDAClassifier"),
    defaults={"n_features": 5000, "width": 1.0, "shrinkage": 0.03, "gamma": None},
    search={"width": [0.25, 0.5, 1.0, 2.0], "shrinkage": [0.003, 0.03, 0.3]},
    by_input={"table": {"width": 0.35, "shrinkage": 0.003}},
)
