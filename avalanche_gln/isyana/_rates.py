"""What `RateController` asks of the part that follows a rule."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

from avalanche_gln.isyana._rules import Rule


class Batch(NamedTuple):
    """The arguments of `RateController.observe`."""

    x: Any
    y: Any
    logits: Any
    tasks: Tensor | None
    current: Tensor | None


class Rates(ABC):
    """Where nothing else is said, a member means what the controller's of that name does."""

    rule: Rule
    #: The recording of the watched pass, whose ``hooks`` are on the model.
    _pass: Any

    @property
    @abstractmethod
    def factors(self) -> dict[str, Tensor]: ...

    @property
    @abstractmethod
    def capacity_used(self) -> dict[str, float]: ...

    @property
    def relevance(self) -> dict[str, Tensor]:
        return {}

    @property
    def task_similarity(self) -> Tensor | None:
        return None

    @property
    @abstractmethod
    def n_experiences(self) -> int: ...

    @property
    @abstractmethod
    def has_begun(self) -> bool:
        """Whether the current experience has had a batch."""

    @property
    def is_watching(self) -> bool:
        """Whether there is a pass to observe."""
        return self._pass is not None

    @abstractmethod
    def check(self, model: nn.Module) -> None: ...

    @abstractmethod
    def watch(self, model: nn.Module) -> None: ...

    @abstractmethod
    def close_pass(self) -> None:
        """Take the hooks off, and raise a ValueError if the pass is of no use."""

    @abstractmethod
    def logits(self) -> Tensor | None:
        """The output of the last layer in the closed pass, if that was a ``Linear``."""

    @abstractmethod
    def observe(self, batch: Batch) -> None:
        """Learn from the closed pass."""

    def release(self) -> None:
        if self._pass is not None:
            self._pass.hooks.close()
            self._pass = None

    @abstractmethod
    def before_step(self, model: nn.Module, optimizer: Optimizer | None) -> None: ...

    @abstractmethod
    def after_step(self) -> None: ...

    @abstractmethod
    def end_experience(self) -> None:
        """Make the current experience an old one. A closed pass can still be observed."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take on ``state``, or raise and change nothing."""
