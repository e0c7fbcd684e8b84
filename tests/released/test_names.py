"""Every call that a release accepted still means the same."""

import json
from pathlib import Path

import pytest

from tests.released.cases import public_names

FILES = sorted(Path(__file__).parent.glob("*/names.json"))
NETWORK = ["n_classes", "layers", "lr", "standardize", "statistics_from", "saturation"]
NETWORK += ["features", "seed", "max_memory", "backend"]
LOOP = ["shuffle", "train_mb_size", "train_epochs", "eval_mb_size", "device", "plugins"]
LOOP += ["evaluator", "eval_every", "peval_mode"]
#: What the release's ``**options`` stood for.
OPTIONS = dict.fromkeys(["GLN", "ProtoGLN", "GrowPGLN", "AdaptivePGLN"], NETWORK + LOOP)
OPTIONS["RandomFeatureLDA"] = LOOP
#: Defaults that are now None, which stands for the released value wherever that was accepted.
WIDENED = {("compare", "methods"), ("compare", "benchmark")}


def breaks(name, old, new):
    """The ways in which a call that suits the parameters ``old`` could fail with ``new``."""
    by_name, kinds = {p[0]: p for p in new}, {p[1] for p in new}
    for place, (parameter, kind, default) in enumerate(old):
        if kind.startswith("VAR"):
            if kind not in kinds and not set(OPTIONS.get(name, ["?"])) <= by_name.keys():
                yield f"*{parameter} is gone"
        elif parameter not in by_name:
            yield f"{parameter} is gone"
        elif kind != "KEYWORD_ONLY" and [parameter, kind] not in (p[:2] for p in new[place:][:1]):
            yield f"{parameter} moved"
        elif default not in (None, by_name[parameter][2]) and (name, parameter) not in WIDENED:
            yield f"{parameter} has another default"
    for parameter, kind, default in new:
        if default is None and not kind.startswith("VAR") and parameter not in [p[0] for p in old]:
            yield f"{parameter} is new and required"


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
def test_every_released_name_takes_its_released_arguments(file):
    current, released = public_names(), json.loads(file.read_text())
    assert released.keys() - current.keys() == set()
    found = {
        path: list(breaks(path.partition(":")[2], old, current[path]))
        for path, old in released.items()
        if old is not None
    }
    assert {path: faults for path, faults in found.items() if faults} == {}


A, B = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"]


@pytest.mark.parametrize(
    "new", [[A], [B, A], [A, [*B[:2], "2"]], [A, ["b", "KEYWORD_ONLY", "1"]], [A, B, ["c", *A[1:]]]]
)
def test_a_break_is_noticed(new):
    assert list(breaks("f", [A, B], new))
