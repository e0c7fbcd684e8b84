"""Finding a model's layers: the hidden ones, or all that learn."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.jit import ScriptModule

from avalanche_gln._neurons.batch_axis import BatchAxis
from avalanche_gln._neurons.hooks import OnePass

Layer = nn.Linear | nn.Conv2d
LayerList = Iterable[str | nn.Module]


class HiddenLayers:
    """The hidden layers, kept by name because growing models replace their modules.

    Unless the user lists them, they are the trainable ``Linear`` and ``Conv2d`` layers whose
    output reaches another module with a weight matrix. That is read from the autograd graph of a
    real pass, so neither the order of definition nor the number of heads matters.
    """

    def __init__(self, layers: LayerList | None) -> None:
        self._listed = _checked(layers)
        self.names: list[str] = []
        self.outputs: list[str] = []
        self.stale = True
        self.batch_axes: dict[str, int] = {}
        self._ran: dict[str, Layer] = {}
        self._graphs: list[Any] = []

    def check(self, model: nn.Module) -> None:
        """Raise now whatever can be known without running the model."""
        if self._listed is not None:
            self.names = _names_of(self._listed, model)
            self._listed = list(self.names)
        elif not any(_usable(m) and _learns(m) for m in list(model.modules())[1:]):
            raise _no_layers(model)

    def modules(self, model: nn.Module, *, outputs: bool = False) -> dict[str, Layer]:
        """The hidden layers that ``model`` has now, or those that were outputs when surveyed."""
        found = {}
        for name in self.outputs if outputs else self.names:
            with suppress(AttributeError):
                module = model.get_submodule(name)
                if isinstance(module := getattr(module, "_orig_mod", module), Layer):
                    found[name] = module
        return found

    def survey(self, model: nn.Module, hooks: OnePass) -> dict[str, Layer]:
        """Trace the coming pass for ``conclude``; return every layer that may prove hidden."""
        self._ran, self._graphs = {}, []
        for name, module in _named(model).items():
            own = module.parameters(recurse=False)
            if isinstance(module, Layer) or any(nn.parameter.is_lazy(p) or p.ndim > 1 for p in own):
                hooks.on_input(module, partial(self._note, name, module))
        return {name: module for name, module in _named(model).items() if _usable(module)}

    def conclude(self, model: nn.Module) -> None:
        """Sort the layers that ran in the surveyed pass into hidden and output layers."""
        ran, upstream = self._ran, _parameters_behind(self._graphs)
        self._ran, self._graphs = {}, []
        hidden = [name for name, layer in ran.items() if id(layer.weight) in upstream]
        self.outputs = [name for name in ran if name not in hidden]
        if self._listed is None:
            self.names = list(dict.fromkeys(self.names + hidden))
        if not self.names:
            raise _no_layers(model)
        self.stale = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_ran": {}, "_graphs": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"batch_axes": {}} | state)

    def batch_axis(self, name: str, output: BatchAxis, logits: Tensor) -> int | None:
        """The axis of this ``output`` of a layer that runs over samples; None if it is in doubt."""
        if name not in self.batch_axes:
            candidates = output.candidates(len(logits))
            if not candidates or (len(logits) == 1 and len(candidates) > 1):
                return candidates[0] if candidates else 0
            evident = candidates == [0] or len(logits) == 1
            if (axis := candidates[0] if evident else output.find(logits)) is None:
                return None
            self.batch_axes[name] = axis
        return self.batch_axes[name]

    def _note(self, name: str, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if _usable(module):
            self._ran[name] = module  # type: ignore[assignment]
        self._graphs += [value.grad_fn for value in inputs if isinstance(value, Tensor)]


class TrainableLayers:
    """Every ``Linear`` and ``Conv2d`` whose weight learns, unless the user lists some."""

    def __init__(self, layers: LayerList | None) -> None:
        self._listed = _checked(layers)

    @property
    def are_found(self) -> bool:
        """Whether the user has left the choice to this class."""
        return self._listed is None

    def among(self, model: nn.Module) -> tuple[dict[str, Layer], dict[str, nn.Module]]:
        """Those that ``model`` has now, by name, and all its modules."""
        modules: dict[Any, Any] = _named(model, remove_duplicate=self.are_found)
        if self._listed is not None and not all(_usable(modules.get(n)) for n in self._listed):
            self._listed = list(_names_of(self._listed, model))
        names: Any = modules if self._listed is None else self._listed
        found = {n: modules[n] for n in names if _usable(modules[n]) and _learns(modules[n])}
        if not found:
            raise ValueError(
                f"Found no trainable Linear or Conv2d in {type(model).__name__}.{_hint(model)}"
            )
        return found, modules


def _checked(layers: LayerList | None) -> list[str | nn.Module] | None:
    if layers is None:
        return None
    listed = [layers] if isinstance(layers, str | nn.Linear | nn.Conv2d) else list(layers)
    if not listed:
        raise ValueError("layers is empty; pass None to have the layers found.")
    for layer in listed:
        if not isinstance(layer, str | nn.Module):
            raise ValueError(f"layers must hold names or modules, but holds {layer!r}.")
    return [*listed]


def _named(model: nn.Module, remove_duplicate: bool = True) -> dict[str, Any]:
    """The modules under the names that they had before ``torch.compile`` wrapped any."""
    return {
        f"{name}.".replace("_orig_mod.", "")[:-1]: module
        for name, module in model.named_modules(remove_duplicate=remove_duplicate)
    }


def _usable(module: nn.Module | None) -> Any:
    # A reparametrised weight is computed anew in each pass, so it has no step to scale.
    return isinstance(module, Layer) and "weight" in module._parameters


def _learns(layer: Any) -> bool:
    return bool(layer.weight.requires_grad)


def _parameters_behind(nodes: list[Any]) -> set[int]:
    """The ids of the leaf tensors on which these autograd nodes depend."""
    leaves, visited = set(), set()
    while nodes:
        node = nodes.pop()
        if node is not None and node not in visited:
            visited.add(node)
            if hasattr(node, "variable"):
                leaves.add(id(node.variable))
            nodes += [parent for parent, _ in node.next_functions]
    return leaves


def _names_of(layers: LayerList, model: nn.Module) -> list[str]:
    return list(dict.fromkeys(_name_of(layer, model) for layer in layers))


def _name_of(layer: str | nn.Module, model: nn.Module) -> str:
    modules = _named(model, remove_duplicate=False)
    usable = [name for name, module in modules.items() if _usable(module)]
    if isinstance(layer, nn.Module):
        names = [name for name, module in modules.items() if module is layer]
        if not names:
            raise ValueError(f"layers holds {layer}, which is not part of the model.")
        return _name_of(names[0], model)
    layer = layer.replace("_orig_mod.", "")
    if layer in usable:
        return layer
    if layer in modules:
        problem = f"is a {type(modules[layer]).__name__}, not a plain Linear or Conv2d"
    else:
        close = difflib.get_close_matches(layer, usable, n=1)
        problem = "is not in the model" + (f" (did you mean {close[0]!r}?)" if close else "")
    raise ValueError(f"Layer {layer!r} {problem}. The usable layers are {usable}.")


def _no_layers(model: nn.Module) -> ValueError:
    return ValueError(
        f"Found no hidden layer in {type(model).__name__}: it needs a trainable Linear or Conv2d "
        "whose output feeds another layer. If it has one, name it with layers=[...]." + _hint(model)
    )


def _hint(model: nn.Module) -> str:
    scripted = any(isinstance(module, ScriptModule) for module in model.modules())
    return " The layers of a TorchScript module cannot be watched." * scripted
