"""The interface of every model that learns online."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from avalanche_gln._common.turns import reads, writes
from avalanche_gln.models._data.inputs import as_labels
from avalanche_gln.models._runtime import file_format

_MODELS: dict[str, Any] = {}


class OnlineClassifier(nn.Module, ABC):
    """A classifier that learns from each batch once, without an optimizer.

    Whatever implements this runs under `GLNStrategy` and `GLNModule`, and can be saved. A subclass
    keeps all that it learns in its ``state_dict``, and its constructor takes ``features`` and the
    entries of its `config` as keywords.

    Args:
        features: A module to run on the input first. `learn` and `forward` have to call the
            frozen copy, ``self.features``, themselves.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A class that is defined again, as in a notebook, replaces itself but never another's.
        if _MODELS.get(cls.__name__, cls).__module__ == cls.__module__:
            _MODELS[cls.__name__] = cls

    def __init__(self, features: nn.Module | None = None) -> None:
        super().__init__()
        if features is not None and not isinstance(features, nn.Module):
            raise ValueError(f"features must be a torch.nn.Module, not {features!r}.")
        self.features = copy.deepcopy(features)
        if self.features is not None:
            self.features.requires_grad_(False).eval()

    @abstractmethod
    def learn(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        """Learn ``[batch, ...]`` inputs with their labels, and return logits from before."""

    @abstractmethod
    def forward(self, x: ArrayLike) -> Tensor:
        """The logits ``[batch, classes]``, with a column for each label up to the largest seen."""

    def predict_proba(self, x: ArrayLike) -> Tensor:
        """Probabilities ``[batch, classes]``, in the columns of the logits. Each row sums to 1."""
        return (self._sharpness * self(x)).softmax(dim=1)

    def forget(self, classes: int | Iterable[int]) -> None:
        """Remove classes, so that they are no longer predicted and can be learned anew."""
        raise NotImplementedError(f"{type(self).__name__} cannot forget classes.")

    @property
    def _sharpness(self) -> float:
        """What makes scores into rough log probabilities; for ours, fitted on validation data."""
        return 1.0

    def _known(self, classes: int | Iterable[int]) -> set[int]:
        """The labels of classes that the model has."""
        listed = np.ravel(list(classes) if np.iterable(classes) else classes)
        if listed.size and listed.dtype.kind not in "iu":
            raise ValueError(f"Classes must be given by their whole numbers, not as {classes!r}.")
        labels = set(as_labels(listed, None).tolist())
        if unknown := labels - set(self.classes):
            raise ValueError(f"The model has no class {', '.join(map(str, sorted(unknown)))}.")
        return labels

    @property
    @abstractmethod
    def classes(self) -> list[int]:
        """The labels that the model can predict, in order."""

    @property
    def n_classes(self) -> int | None:
        """The number of classes, if that was fixed in advance."""
        return None

    @property
    @abstractmethod
    def seed(self) -> int:
        """The seed in use. Strategies shuffle by it too."""

    @property
    @abstractmethod
    def n_samples_seen(self) -> int:
        """The samples learned so far."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory held between batches, without ``features``."""

    @property
    @abstractmethod
    def config(self) -> dict[str, Any]:
        """The hyperparameters as plain data, and the class's name under ``"model"``."""

    @property
    def chosen(self) -> dict[str, Any]:
        """What the model has made so far of hyperparameters that were left to the data."""
        return {}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], features: nn.Module | None = None) -> Self:
        """An untrained model. Code is not in a `config`, so pass any ``features`` again."""
        if (model := cls._named_in(config)) is not cls:
            return model.from_config(config, features)
        return cls(**{k: config[k] for k in config if k != "model"}, features=features)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write configuration and state to one file. A failure leaves the previous file whole."""
        file_format.write(path, self.config, self.state_dict(), self.features)

    @classmethod
    def load(cls, path: str | os.PathLike[str], features: nn.Module | None = None) -> Self:
        """Read what `save` wrote, onto the CPU. ``OnlineClassifier.load`` reads any model.

        Args:
            path: The file. No code from it is run.
            features: If the model had any, a module of the same architecture. Its weights come
                from the file.
        """
        config, state = file_format.read(path, features)
        model = cls.from_config(config, features)
        model.load_state_dict(state)
        return model

    @reads
    def state_dict(
        self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> Any:
        """All that was learned, at one moment between two changes."""
        return super().state_dict(
            *args, destination=destination, prefix=prefix, keep_vars=keep_vars
        )

    @writes
    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Replace all that was learned."""
        return super().load_state_dict(state_dict, strict, assign)

    def train(self, mode: bool = True) -> Self:
        """Set the mode, which changes nothing: `learn` trains, and calling the model does not."""
        super().train(mode)
        if self.features is not None:
            self.features.eval()
        return self

    @classmethod
    def _named_in(cls, config: Mapping[str, Any]) -> type[Self]:
        """The class to build: this one, or the subclass that the configuration names."""
        name = config.get("model", "GatedLinearNetwork")
        if name in (base.__name__ for base in cls.__mro__):
            return cls
        if name not in _MODELS:
            raise ValueError(f"The model is a {name}, whose class has to be imported first.")
        if not issubclass(_MODELS[name], cls):
            raise ValueError(f"The model is a {name}, not a {cls.__name__}.")
        return _MODELS[name]
