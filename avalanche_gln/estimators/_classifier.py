"""A gated network behind scikit-learn's interface, with labels of any kind."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from avalanche_gln._common.sizes import parse_bytes
from avalanche_gln._common.turns import reads, writes
from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    Gating,
    LinearExplanation,
    MemoryLimitError,
    SampleExplanation,
)


class GLNClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that can go on learning, new classes included, while it is in use.

    Args:
        gating: by default `AdaptiveGating`, which needs no tuning and takes classes in any order.
            The published gatings run with ``scale="auto"``, and `fit` shuffles for them.
        max_memory: the most that the network may hold, as for `GatedLinearNetwork`.
        random_state: fixes the gates and the shuffle. The adaptive gating draws nothing.

    Attributes:
        classes_: the labels, sorted, as the columns of `predict_proba` are.
        network_: the `GatedLinearNetwork`. It numbers the classes in their order of arrival.
        n_features_in_: the number of columns.
        feature_names_in_: their names, if they came in a DataFrame.

    Example:
        >>> model = GLNClassifier().partial_fit([[0, 0], [0, 1]], ["low", "low"])
        >>> model.partial_fit([[5, 5], [5, 6]], ["high", "high"]).predict([[4, 4]]).tolist()
        ['high']
    """

    classes_: np.ndarray
    network_: GatedLinearNetwork
    #: The network's number for each of ``classes_``, or -1 for one that it has had no sample of.
    _numbers: np.ndarray

    def __init__(
        self,
        gating: Gating | None = None,
        max_memory: int | str | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.gating = gating
        self.max_memory = max_memory
        self.random_state = random_state

    @writes
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and learn the samples in one pass. A failure leaves the earlier model."""
        fresh = type(self)(**self.get_params(deep=False))
        try:
            fresh._learn(X, y, None, shuffle=not isinstance(self._gating, AdaptiveGating))
        except MemoryLimitError as error:
            raise MemoryLimitError("fit needs a larger max_memory, and kept nothing.") from error
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fresh))
        return self

    @writes
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn further samples, in order. Any call may bring new classes.

        Args:
            X: ``[samples, features]``.
            y: ``[samples]``.
            classes: never needed. These get a column of `predict_proba` at once, which is 0 until
                they have had a sample.
        """
        self._learn(X, y, classes, shuffle=False)
        return self

    @reads
    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest label of each sample."""
        return self.predict_with_confidence(X)[0]

    @reads
    def predict_with_confidence(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's likeliest label, and its probability.

        Use this while another thread is learning: ``classes_`` may change between two calls.
        """
        found = self.predict_proba(X)
        return self.classes_[found.argmax(axis=1)], found.max(axis=1)

    @reads
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities ``[samples, classes]``, in the order of ``classes_``."""
        rows = self._rows(X)
        learned = self._numbers >= 0
        found = np.zeros((len(rows), len(learned)))
        found[:, learned] = self.network_(rows)[:, self._numbers[learned]].double().softmax(dim=1)
        return found

    @reads
    def novelty(self, X: ArrayLike) -> np.ndarray:
        """How unfamiliar each sample is: see `GatedLinearNetwork.novelty`."""
        rows = self._rows(X)
        return self.network_.novelty(rows).numpy()

    @reads
    def explain(self, X: ArrayLike, target: Any = None) -> LinearExplanation | SampleExplanation:
        """What is behind each prediction: see `GatedLinearNetwork.explain`.

        ``target``, and the result's ``targets`` and ``labels``, are in your own labels.
        """
        rows = self._rows(X)
        numbers = None if target is None else self._numbers[self._places(target)]
        found = self.network_.explain(rows, target=numbers)
        names = np.full(self._numbers.max() + 2, None, object)  # The last stands for -1.
        names[self._numbers[self._numbers >= 0]] = self.classes_[self._numbers >= 0]
        own = {k: names[v.numpy()] for k, v in vars(found).items() if k in ("targets", "labels")}
        return dataclasses.replace(found, **own)

    @writes
    def forget(self, classes: Any) -> Self:
        """Remove one class or several: see `GatedLinearNetwork.forget`."""
        check_is_fitted(self)
        goes = np.isin(np.arange(len(self.classes_)), self._places(classes))
        self.network_.forget(self._numbers[goes & (self._numbers >= 0)])
        self.classes_, self._numbers = self.classes_[~goes], self._numbers[~goes]
        return self

    @property
    def _gating(self) -> Gating:
        return AdaptiveGating() if self.gating is None else self.gating

    def _places(self, classes: Any) -> list[int]:
        """Where one label, or each of several, is in ``classes_``."""
        listed = [classes] if isinstance(classes, str) or not np.iterable(classes) else [*classes]
        known = self.classes_.tolist()
        is_mask = self.classes_.dtype != bool and np.asarray(listed).dtype == bool
        if unknown := [label for label in listed if is_mask or label not in known]:
            raise ValueError(f"The classifier has no class {unknown[0]!r}.")
        return list(map(known.index, listed))

    def _rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return _dense(validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float32))

    def _learn(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, shuffle: bool) -> None:
        first = not self.__sklearn_is_fitted__()
        rows, labels = validate_data(self, X, y, reset=first, accept_sparse="csr", dtype=np.float32)
        _check_labels(labels)
        known = [] if first else [self.classes_]
        announced = [] if classes is None else [np.asarray(classes)]
        everyone = unique_labels(*known, *announced, np.unique(labels))
        numbers, places = np.full(len(everyone), -1), everyone.searchsorted(labels)
        if first:
            random = check_random_state(self.random_state)
            options: Any = {"max_memory": self.max_memory, "seed": random.randint(2**31)}
            network = GatedLinearNetwork(self._gating, scale="auto", **options)
            order = random.permutation(len(labels)) if shuffle else slice(None)
            rows, places = rows[order], places[order]
        else:
            network = self.network_
            if self.max_memory and parse_bytes("max_memory", self.max_memory) != network.max_memory:
                network.max_memory = self.max_memory
            numbers[everyone.searchsorted(self.classes_)] = self._numbers
        new = [place for place in dict.fromkeys(places.tolist()) if numbers[place] < 0]
        numbers[new] = np.setdiff1d(np.arange(len(everyone)), numbers)[: len(new)]
        before = network.n_samples_seen
        try:
            network.learn(_dense(rows), numbers[places])
        finally:  # At its memory limit, or after Ctrl-C, the network has learned some of them.
            if network.n_samples_seen > before:
                numbers[~np.isin(numbers, network.classes)] = -1
                self.network_, self.classes_, self._numbers = network, everyone, numbers

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_") and self.network_.n_samples_seen > 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @reads
    def __getstate__(self) -> dict[str, Any]:
        # A copy, because pickling goes on after this call, when another thread may be learning.
        return copy.deepcopy(super().__getstate__())


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if hasattr(rows, "toarray") else rows


def _check_labels(labels: np.ndarray) -> None:
    kinds = set(map(type, labels)) if labels.dtype == object else set()
    if len({issubclass(kind, str) for kind in kinds}) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"The labels must be all text or all numbers, but y holds {names}.")
    # Of text and integers one will do: scikit-learn warns if a small batch's labels all differ.
    check_classification_targets(labels if labels.dtype.kind == "f" else labels[:1])
