"""Finding and identifying the functions that users bring."""

import hashlib
import inspect
import json
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any

from avalanche_gln.experiments._names import ConfigurationError, unknown


def load_function(source: str | Callable[..., Any]) -> Callable[..., Any]:
    """The function that ``"module:function"`` names, or ``source`` itself."""
    if not isinstance(source, str):
        return source
    module_name, _, name = source.partition(":")
    try:
        module = import_module(module_name)
    except Exception as error:
        raise ConfigurationError(
            f"Cannot import {module_name!r} for {source!r}: {type(error).__name__}: {error}. "
            "Write module:function, without '.py'."
        ) from error
    if not callable(function := getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"function of {module_name}", name, public)
    return function


def check_arguments(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Refuse arguments that ``function`` would not take."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[len(args) :]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters]
        for key in kwargs.keys() - names:
            raise unknown(f"option of {name}", key, names)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ConfigurationError(f"Cannot call {name}{signature}: {error}.") from None


def code_digest(source: str | Callable[..., Any]) -> str:
    """Changes with the function's file, its loaded code, and the values that it refers to."""
    import dill

    digest = hashlib.sha256()
    function = load_function(source)
    digest.update(repr(_loaded(function, set())).encode())
    modules = [inspect.getmodule(getattr(function, "func", function))]
    if isinstance(source, str):
        modules.append(import_module(source.partition(":")[0]))
    else:
        try:
            digest.update(dill.dumps(function, recurse=True))
        except Exception as error:
            raise ConfigurationError(
                f"{function!r} cannot be pickled, so its runs cannot be told apart: {error}"
            ) from error
    for module in modules:
        if (file := getattr(module, "__file__", None)) and Path(file).is_file():
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def _loaded(value: Any, seen: set[int]) -> Any:
    """What will really run, which in a notebook need not be what the file says."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_loaded(item, seen) for item in value.co_consts]
    if inspect.isfunction(value) and id(value) not in seen:
        seen.add(id(value))
        named = [value.__globals__.get(name) for name in sorted(_names(value.__code__))]
        # Libraries' functions are left to their versions.
        own = [
            v for v in named if not callable(v) or getattr(v, "__module__", "") == value.__module__
        ]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *own]
        return [_loaded(part, seen) for part in parts]
    try:
        return json.dumps(value, default=lambda _: None)
    except (TypeError, ValueError):
        return None


def _names(code: CodeType) -> set[str]:
    inner = (_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


@cache
def package_digest() -> str:
    """Of this package's source, which changes between releases without a new version number."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
