"""Following a layer's output through the forward pass until it has been activated.

A module hook sees a layer's output but not what happens to it next, and models activate in many
ways: with a module or a function, in place, after a norm, after a residual sum. So the output is
marked for a moment with a tensor subclass, which is told of each operation applied to it. The mark
changes the object's class only; values and gradients are those of an unwatched pass.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from torch import Tensor

Listener = Callable[[Tensor], Tensor]

_ACTIVATIONS = frozenset(
    {
        *("relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "celu", "selu", "gelu", "silu"),
        *("mish", "softplus", "softsign", "sigmoid", "log_sigmoid", "tanh", "threshold", "clamp"),
        *("hardtanh", "hardsigmoid", "hardswish", "hardshrink", "softshrink", "tanhshrink"),
        *("clamp_min", "maximum"),
    }
)
# These may stand between a layer and its activation, and leave each neuron in its place.
_TRANSPARENT = frozenset(
    {
        *("batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"),
        *("dropout", "dropout1d", "dropout2d", "max_pool2d", "avg_pool2d"),
        *("adaptive_avg_pool2d", "adaptive_max_pool2d"),
        *("add", "iadd", "radd", "clone", "contiguous", "to", "float"),
    }
)
_QUERIES = frozenset(
    {"get", "dim", "ndimension", "size", "numel", "stride", "len", "repr", "format"}
    | {"is_contiguous", "is_floating_point", "is_complex", "register_hook", "retain_grad"}
    | {"zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "new_zeros"}
)


class Follower:
    """Marks tensors during one forward pass, and takes every mark off again."""

    def __init__(self) -> None:
        self._marked: list[Tensor] = []

    def follow(self, tensor: Tensor, listener: Listener) -> None:
        """Call ``listener`` once with the activated ``tensor``; the pass goes on with its result.

        Where no activation comes, the listener gets the tensor as the next operation would.
        """
        if isinstance(tensor, _Marked):
            tensor.listeners.append((self, listener))
        else:
            tensor.__class__ = _marked(type(tensor))
            vars(tensor)["listeners"] = [(self, listener)]
        self._marked.append(tensor)

    def redirect(self, tensor: Tensor, replacement: Tensor) -> None:
        """Have later uses of ``tensor``, such as after an in-place activation, get the other."""
        if not isinstance(tensor, _Marked) and replacement is not tensor:
            tensor.__class__ = _marked(type(tensor))
            vars(tensor).update(listeners=[], replacement=replacement)
            self._marked.append(tensor)

    def finish(self) -> None:
        """Take the marks off, and hand over the tensors that nothing has used."""
        marked, self._marked = self._marked, []
        for tensor in marked:
            if isinstance(tensor, _Marked):
                for _, listener in _unmark(tensor):
                    listener(tensor)


_Listeners = list[tuple[Follower, Listener]]


class _Marked(Tensor):
    listeners: _Listeners
    replacement: Tensor | None = None
    unmarked: type[Tensor] = Tensor

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        found = {id(tensor): tensor for tensor in _marked_in((args, kwargs))}
        if swaps := {key: t.replacement for key, t in found.items() if t.replacement is not None}:
            return func(*_swap(args, swaps), **_swap(kwargs, swaps))
        marks = [(tensor, _unmark(tensor)) for tensor in found.values()]
        name = getattr(func, "__name__", "").strip("_")
        if name not in _ACTIVATIONS and name not in _TRANSPARENT and name not in _QUERIES:
            swaps = {id(tensor): _notify(listeners, tensor) for tensor, listeners in marks}
            return func(*_swap(args, swaps), **_swap(kwargs, swaps))

        result = func(*args, **kwargs)
        for tensor, listeners in marks:
            if name in _QUERIES or not _same_neurons(tensor, result):
                _mark(listeners, tensor)
            elif name in _TRANSPARENT:
                _mark(listeners, result)
            else:
                result = _notify(listeners, result)
        return result


@cache
def _marked(kind: type[Tensor]) -> type[_Marked]:
    """The mark for a class. Another library's subclass keeps its methods, and gets them back."""
    return _Marked if kind is Tensor else type(kind.__name__, (_Marked, kind), {"unmarked": kind})


def _same_neurons(tensor: Tensor, result: Any) -> bool:
    return isinstance(result, Tensor) and result.shape[:2] == tensor.shape[:2]


def _mark(listeners: _Listeners, tensor: Tensor) -> None:
    for follower, listener in listeners:
        follower.follow(tensor, listener)


def _unmark(tensor: Any) -> _Listeners:
    tensor.__class__ = tensor.unmarked
    vars(tensor).pop("replacement", None)
    return vars(tensor).pop("listeners")


def _notify(listeners: _Listeners, tensor: Tensor) -> Tensor:
    for follower, listener in listeners:
        original, tensor = tensor, listener(tensor)
        follower.redirect(original, tensor)
    return tensor


def _marked_in(value: Any) -> Iterator[_Marked]:
    if isinstance(value, _Marked):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _marked_in(item)


def _swap(value: Any, swaps: dict[int, Tensor]) -> Any:
    if type(value) is dict:
        return {key: _swap(item, swaps) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_swap(item, swaps) for item in value)
    return swaps.get(id(value), value)
