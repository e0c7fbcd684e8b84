"""Each built-in method's hyperparameters on each benchmark, and where they come from."""

import tomllib
from pathlib import Path

from avalanche_gln.experiments._catalog.record import Params
from avalanche_gln.experiments._catalog.registry import record
from avalanche_gln.experiments._context import Context
from avalanche_gln.experiments._names import unknown

SHIPPED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def input_kind(context: Context) -> str:
    """Whose defaults apply. If the benchmark does not say, flat samples count as embeddings."""
    if context.input_kind == "pixels" and getattr(context.benchmark, "class_names", None):
        return "own images"  # Only the builders for the user's data name the classes.
    return context.input_kind or ("embeddings" if len(context.input_shape) == 1 else "pixels")


def resolve(
    name: str, benchmark: str, scenario: str, given: Params, input_kind: str | None = None
) -> tuple[Params, str]:
    """All of a method's hyperparameters, and "tuned", "thesis", "untuned" or "custom"."""
    method = record(name)
    if any(isinstance(given.get(key), int | float) for key in method.in_data_units):
        input_kind = None
    defaults = method.defaults | method.by_input.get(input_kind or "", {})
    for key in given.keys() - defaults.keys():
        raise unknown(f"hyperparameter of {name}", key, defaults)
    protocol = {k: v for k, v in SHIPPED["protocol"].get(benchmark, {}).items() if k in defaults}
    chosen, origin = _chosen(name, benchmark, scenario)
    shipped = defaults | protocol | chosen
    params = shipped | given
    return params, origin if params == shipped else "custom"


def _chosen(name: str, benchmark: str, scenario: str) -> tuple[Params, str]:
    for origin in ("thesis", "tuned"):
        if chosen := SHIPPED[origin].get(benchmark, {}).get(scenario, {}).get(name):
            return chosen, origin
    # Nothing is borrowed from another case: the rate that wins one can be at chance in the next.
    return SHIPPED["untuned"].get(benchmark, {}).get(name, {}), "untuned"
