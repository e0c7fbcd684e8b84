"""A batch as gates and learners see it."""

from dataclasses import dataclass

from avalanche_gln.models._data.arrays import Array


@dataclass(frozen=True)
class Batch:
    """Standardised, padded samples ``[batch, width]``, and their place in the stream."""

    inputs: Array
    contexts: Array
    #: Each sample's scale for each feature of a distance, or no columns for none.
    metric: Array
    first_sample: int

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice) -> "Batch":
        arrays = (self.inputs[rows], self.contexts[rows], self.metric[rows])
        return Batch(*arrays, self.first_sample + rows.start)
