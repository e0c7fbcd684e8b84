"""The nearest class mean."""

from functools import partial

from avalanche_gln.experiments._catalog import closed_form
from avalanche_gln.experiments._catalog.record import Record

METHOD = Record(
    partial(closed_form.strategy, model_name="NearestMeanClassifier"),
    defaults={"distance": "cosine"},
    search={"distance": ["cosine", "euclidean"]},
    by_input={"table": {"distance": "euclidean"}},
)
