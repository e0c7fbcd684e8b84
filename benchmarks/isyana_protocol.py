"""The streams and models of ISYANA's paper, shared by the accuracy and speed scripts."""

from dataclasses import dataclass
from functools import lru_cache

from avalanche.models import MultiHeadClassifier, MultiTaskModule
from torch import nn

from avalanche_gln.streams import omniglot, permuted_mnist, rotated_mnist, split_mnist


@dataclass(frozen=True)
class Protocol:
    data: str
    width: int = 500
    batch_size: int = 128
    n_classes: int = 10
    multi_head: bool = True
    validation: float = 1 / 6


PROTOCOLS = {
    "split": Protocol("split", width=256, n_classes=2),
    "permuted": Protocol("permuted"),
    "rotated": Protocol("rotated"),
    # The model ignores the task labels; they stay for XdG's gates.
    "one-head": Protocol("permuted", multi_head=False),
    "omniglot": Protocol("omniglot", batch_size=32, validation=3 / 14),
}


@lru_cache(maxsize=8)
def load(data, validation=0.0):
    """The task-incremental benchmark. The data is the same for every seed."""
    if data == "permuted":
        return permuted_mnist(10, "task", validation=validation)
    builder = {"split": split_mnist, "rotated": rotated_mnist, "omniglot": omniglot}[data]
    return builder(scenario="task", validation=validation)


def trunk(width):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    )


class MultiHeadMLP(MultiTaskModule):
    """Two hidden layers and one head per task."""

    def __init__(self, width, n_classes):
        super().__init__()
        self.features = trunk(width)
        self.classifier = MultiHeadClassifier(width, n_classes, masking=False)

    def forward(self, x, task_labels):
        # The trunk runs once, where the base class would run it for each of LwF's heads.
        return self.classifier(self.features(x), task_labels)


def make_model(protocol):
    if protocol.multi_head:
        return MultiHeadMLP(protocol.width, protocol.n_classes)
    return nn.Sequential(*trunk(protocol.width), nn.Linear(protocol.width, protocol.n_classes))
