"""How users name a method or a benchmark, and its options."""

import ast
import difflib
import json
from collections.abc import Callable, Iterable
from typing import Any


class ConfigurationError(ValueError):
    """The comparison cannot work as asked, and nothing was trained."""


class Method:
    """One row of a comparison.

    Args:
        source: a built-in name, ``"module:function"``, or the function itself, which is called as
            ``function(context, **params)`` and returns an Avalanche strategy.
        label: the row's name; by default the source with its ``params``.
        params: hyperparameters: numbers, text, booleans, None, or lists of those.

    Example:
        >>> Method("replay", mem_size=500).label
        'replay(mem_size=500)'
    """

    def __init__(
        self, source: str | Callable[..., Any], /, *, label: str | None = None, **params: Any
    ) -> None:
        if not (isinstance(source, str) or callable(source)):
            raise ConfigurationError(f"A method is a name or a function, not {source!r}.")
        if label is not None and not (isinstance(label, str) and label.strip()):
            raise ConfigurationError(f"label must be some text, not {label!r}.")
        self.source = source
        self.params = plain(params)
        name = source if isinstance(source, str) else getattr(source, "__name__", "custom")
        self.label = " ".join((label or as_call(name, self.params)).split())

    def __repr__(self) -> str:
        return f"<Method {self.label}>"


def as_method(value: Any) -> Method:
    """A ``Method``, a function, or a text such as ``"ewc(ewc_lambda=100)"``, as a ``Method``."""
    if isinstance(value, str):
        name, params = parse_call(value)
        return Method(name, **params)
    return value if isinstance(value, Method) else Method(value)


def parse_call(text: str) -> tuple[str, dict[str, Any]]:
    """Split ``name(key=value, ...)``, without running any of it. Bare words are text.

    >>> parse_call("gln(layers=[8, 1], standardize=none)")
    ('gln', {'layers': [8, 1], 'standardize': 'none'})
    """
    name, bracket, rest = text.partition("(")
    if not bracket:
        return name.strip(), {}
    try:
        call = ast.parse(f"f({rest.strip()}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not isinstance(call.func, ast.Name):
            raise SyntaxError
        params = {item.arg: _value(item.value) for item in call.keywords if item.arg}
        if len(params) != len(call.keywords):
            raise SyntaxError
    except (SyntaxError, TypeError, ValueError):
        raise ConfigurationError(
            f"Cannot read {text!r}. Write name(key=value, ...) with each key once, and put text "
            "in quotes, as in \"adaptivepgln(max_memory='64MiB')\"."
        ) from None
    return name.strip(), plain(params)


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False}.get(node.id, node.id)
    return ast.literal_eval(node)


def as_call(name: str, params: dict[str, Any]) -> str:
    """The inverse of ``parse_call``."""
    listed = ", ".join(f"{key}={value!r}" for key, value in params.items())
    return f"{name}({listed})" if params else name


def plain(params: dict[str, Any]) -> dict[str, Any]:
    """``params`` as JSON would give them back, since they are saved and identify a run."""
    result = {}
    for key, value in params.items():
        try:
            text = json.dumps(value, allow_nan=False, default=lambda array: array.tolist())
        except (AttributeError, TypeError, ValueError):
            raise ConfigurationError(
                f"{key} must be a finite number, text, a boolean, None or a list of those, "
                f"not {value!r}. Build anything else in a function of your own."
            ) from None
        result[key] = json.loads(text)
    return result


def unknown(kind: str, name: str, choices: Iterable[str]) -> ConfigurationError:
    """The error for a mistyped name, with the likely intention."""
    choices = list(choices)
    close = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listing = f" The choices are: {', '.join(choices)}." if choices else ""
    return ConfigurationError(f"Unknown {kind} {name!r}.{hint}{listing}")
