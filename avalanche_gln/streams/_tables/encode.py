"""Columns as features. Only the scaling of numbers is fitted; the rest has no state."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

_CATEGORY_WIDTH = 32
_TEXT_WIDTH = 1024
_LINEAR_RANGE = 5


def encode_numbers(values: np.ndarray, fit: np.ndarray, standardize: bool) -> np.ndarray:
    """``[rows, 1]``: filled and standardised by the mean and deviation of the rows ``fit``."""
    known = values[fit][~np.isnan(values[fit])]
    mean = known.mean() if len(known) else 0.0
    filled = np.where(np.isnan(values), mean, values)[:, None]
    if not standardize:
        return filled.astype(np.float32)
    varies = len(known) and known.min() < known.max()
    scores = (filled - mean) / (known.std() if varies else min(abs(mean), 1) or 1)
    # Later experiences may lie far from the first. A logarithm tames them and keeps their order.
    inside = scores.clip(-_LINEAR_RANGE, _LINEAR_RANGE)
    return (inside + np.sign(scores) * np.log1p(np.abs(scores - inside))).astype(np.float32)


def encode_categories(names: Sequence[str]) -> np.ndarray:
    """``[rows, 32]``: a unit vector of signs from each name's hash, and zeros for no name.

    Such vectors are nearly orthogonal, as one-hot vectors are, but need no list of categories.
    """
    codes, distinct = pd.factorize(np.array(names, dtype=object))
    digests = b"".join(hashlib.shake_128(n.encode()).digest(_CATEGORY_WIDTH // 8) for n in distinct)
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, _CATEGORY_WIDTH)
    vectors = (2.0 * bits - 1) / np.sqrt(_CATEGORY_WIDTH)
    vectors[distinct == ""] = 0
    return vectors.astype(np.float32)[codes]


def encode_words(texts: Sequence[str]) -> np.ndarray:
    """``[rows, 1024]``: hashed counts of words, scaled to length 1."""
    hasher = HashingVectorizer(n_features=_TEXT_WIDTH, token_pattern=r"\w+", dtype=np.float32)
    return hasher.transform(texts).toarray()
