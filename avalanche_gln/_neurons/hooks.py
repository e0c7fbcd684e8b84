"""Hooks that last for one forward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from avalanche_gln._neurons.activations import Follower, Listener


class _Uncompiled:
    """Has ``torch.compile`` run the original code while any pass is open.

    Compiled code calls no hook that was added after it was traced.
    """

    def __init__(self) -> None:
        self._passes: set[int] = set()
        self._stance = ExitStack()

    def join(self, hooks: "OnePass") -> None:
        if not self._passes:
            self._stance.enter_context(torch.compiler.set_stance("force_eager"))
        self._passes.add(id(hooks))

    def leave(self, hooks: "OnePass") -> None:
        self._passes.discard(id(hooks))
        if not self._passes:
            self._stance.close()


_uncompiled = _Uncompiled()


class OnePass:
    """A set of hooks that come off when the model's next call ends, however it ends.

    It stands in for ``model.forward`` until then, because torch's own ``always_call`` hooks
    miss Ctrl-C. Where only parts of the model get called, the owner calls ``close``.
    """

    def __init__(self, model: nn.Module) -> None:
        _uncompiled.join(self)
        self._model = model
        self._handles: list[RemovableHandle] = []
        self._own_hooks: list[Callable[..., None]] = []
        self._follower = Follower()
        self._forward = model.forward
        self._shadowed = vars(model).get("forward")
        self._closed = False
        self._suspended = False
        vars(model)["forward"] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            output = self._forward(*args, **kwargs)
            for hook in self._own_hooks:
                hook(self._model, args, kwargs, output)
            return output
        finally:
            if not self._suspended:
                self.close()

    @staticmethod
    @contextmanager
    def suspended(model: nn.Module) -> Iterator[None]:
        """Run ``model`` without the hooks that are waiting on it taking that pass for theirs."""
        waiting = []
        top = vars(model).get("forward")
        while isinstance(top, OnePass):
            waiting.append(top)
            top._suspended = True
            top = top._shadowed
        try:
            yield
        finally:
            for hooks in waiting:
                hooks._suspended = False

    def on_input(self, module: nn.Module, listener: Callable[[tuple[Any, ...]], None]) -> None:
        """Show ``listener`` the arguments of each call of ``module``."""

        def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if not self._suspended:
                listener((*args, *kwargs.values()))

        self._handles.append(module.register_forward_pre_hook(hook, with_kwargs=True))

    def on_output(
        self, module: nn.Module, listener: Callable[[Tensor], None], first: bool = False
    ) -> None:
        """Show ``listener`` each output of ``module``."""

        def hook(_: nn.Module, args: tuple[Any, ...], output: Tensor) -> None:
            if not self._suspended:
                listener(output)

        self._handles.append(module.register_forward_hook(hook, prepend=first))

    def on_call(self, module: nn.Module, listener: Callable[[Tensor, Tensor], None]) -> None:
        """Show ``listener`` the first argument and the output of each call of ``module``."""

        def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], out: Tensor) -> None:
            if not self._suspended:
                listener((*args, *kwargs.values())[0], out)

        if module is self._model:  # Torch would call the hook only once this pass is closed.
            self._own_hooks.append(hook)
        else:
            self._handles.append(module.register_forward_hook(hook, with_kwargs=True))

    def on_activation(self, module: nn.Module, listener: Listener, first: bool = False) -> None:
        """Pass each output of ``module`` through ``listener`` once it has been activated.

        A listener that changes the output goes ``first``, so that the others see the result.
        """
        self.on_output(module, lambda out: self._follower.follow(out, listener), first)

    def close(self) -> None:
        """Leave the model as it was found. Safe to call again."""
        self._closed, self._own_hooks = True, []
        _uncompiled.leave(self)
        while self._handles:
            self._handles.pop().remove()
        # Several plugins may each have a pass open, and close them in any order.
        attributes = vars(self._model)
        while isinstance(top := attributes.get("forward"), OnePass) and top._closed:
            del attributes["forward"]
            if top._shadowed is not None:
                attributes["forward"] = top._shadowed
        self._follower.finish()
