"""Finding the functions that users bring."""

import inspect
from collections.abc import Callable
from importlib import import_module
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
