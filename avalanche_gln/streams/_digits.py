"""Split digits, the benchmark that needs no download (data: Alpaydin and Kaynak)."""

import numpy as np
from sklearn.datasets import load_digits

from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import Benchmark, Scenario, split_by_class


def split_digits(
    scenario: Scenario = "domain", *, validation: float = 0.0, seed: int | None = None
) -> Benchmark:
    """Split MNIST in miniature, on scikit-learn's 1,797 digits: ``[1, 8, 8]`` images in 0..1.

    A fixed quarter of each digit is the test data. The arguments are those of
    :func:`split_mnist`.

    Example:
        >>> benchmark = split_digits("class")
        >>> benchmark.n_experiences, benchmark.train_stream[1].classes_in_this_experience
        (5, [2, 3])
    """
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    train, test = Samples.of(images, digits.target).hold_out(0.25)
    return split_by_class(train, test, 5, scenario, validation, seed)
