"""What a method's function is told about the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Context:
    """The first argument of a method's function. The global generators are already seeded.

    Attributes:
        benchmark: the Avalanche benchmark. A method that reads it sees future tasks.
        scenario: ``"domain"``, ``"class"`` or ``"task"``.
        input_shape: the shape of one sample.
        n_classes: the largest label plus one.
        n_experiences: the length of the stream.
        seed: the run's seed.
        device: where to train.
        input_kind: ``"pixels"``, ``"embeddings"``, ``"table"``, or None if the benchmark does
            not say.
    """

    benchmark: Any
    scenario: str
    input_shape: tuple[int, ...]
    n_classes: int
    n_experiences: int
    seed: int = 0
    device: str = "cpu"
    input_kind: str | None = None

    def mlp(self, hidden: Sequence[int] = (256, 256), *, standardize: bool = False) -> "nn.Module":
        """The baselines' ReLU network: one head, or one per task in the task scenario.

        Args:
            hidden: the widths of the hidden layers.
            standardize: shift and scale each input by its mean and deviation in the first training
                experience. Embeddings and tables need that, since they come at any scale.
        """
        from avalanche_gln.experiments._catalog.network import mlp
        from avalanche_gln.streams import read_tensors

        first = self.benchmark.train_stream[0].dataset.eval() if standardize else None
        typical = None if first is None else read_tensors(first)[0]
        network = mlp(self.input_shape, hidden, self.n_classes, self.scenario == "task", typical)
        return network.to(self.device)


def __getattr__(name: str) -> Any:
    if name != "_MultiHead":  # The name by which the first release's checkpoints know it.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from avalanche_gln.experiments._catalog.network import MultiHead

    return MultiHead
