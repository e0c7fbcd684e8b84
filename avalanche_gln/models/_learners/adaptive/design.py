"""The constants of the method."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Design:
    """They were chosen on validation data, and the ablation varies them."""

    #: A region holds this many samples, and two more for each class, up to `MOST_NEIGHBOURS`.
    neighbours: int = 28
    bonus: int = 32  #: It holds this many more while no block has lost its bytes, which are cheap.
    shortlist: int = 2  #: Digits pick this many times as many, and any bytes choose among them.
    #: Once more than this share of a page repeats its other rows, ties are drawn by lot. That blurs
    #: the regions of dense, continuous data, so a few duplicates must not set it off.
    recurring: float = 0.5
    handicap: float = 0.01  #: A lot adds up to this share of the squared distance within a class.
    ridge: float = 0.02  #: That of a single local neuron; several spread out around it.
    fade: float = 0.3  #: The noise that a sample gains in its first half-life.
    half_lives: int = 5  #: After this many, a sample is dropped.

    ranges: bool = True  #: Whether each feature is divided by its range.
    directions: int = 128  #: The directions of variance within classes that are measured,
    damped: int = 64  #: and those of them that gates and local neurons shrink.
    #: What may be added to each direction's variance there, in mean variances; the data chooses.
    mildness: tuple[float, ...] = (math.inf, 10.0, 3.0, 1.0)
    trials: int = 512  #: The stored samples that try out each of those.
    margin: float = 0.005  #: The mildest that scores within this of the best is chosen.
    shrinkage: float = 0.001  #: What is added in the global neuron.
    sample: int = 4096  #: The stored samples that the metric is measured on.
    staleness: int = 4  #: It is measured again once the store has grown by one part in this many.

    first_weights: tuple[float, float] = (1.0, 1.0)  #: Of the local neurons, and the global one.
    #: The output neuron learns only from classes with this many samples and this share of the mean.
    established: tuple[int, float] = (5, 0.6)

    page: int = 256  #: The most samples that are held as they came,
    block: int = 8192  #: and the most that are held in bytes before they get axes.
    merging: int = 4  #: Blocks merge while their axes take more than one part in this many.
    rank: int = 128  #: The most axes of a block.
