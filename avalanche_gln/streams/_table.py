"""A benchmark from a table."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from avalanche_gln.streams._benchmark import Benchmark, Scenario
from avalanche_gln.streams._embedding import Arrays, Features, Texts, embed, open_backbone
from avalanche_gln.streams._split import Splitter
from avalanche_gln.streams._tables.columns import required_names, sort_columns
from avalanche_gln.streams._tables.encode import encode_categories, encode_numbers, encode_words
from avalanche_gln.streams._tables.read import Format, Source, Table, read_table


def from_table(
    table: Source,
    label: str | None = None,
    test: Source | None = None,
    n_experiences: int | None = None,
    features: Features | None = None,
    seed: int | None = None,
    *,
    experience: str | None = None,
    scenario: Scenario | None = None,
    validation: float = 0.0,
    test_share: float = 0.2,
    device: str | torch.device = "cpu",
    progress: bool = True,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    text: Sequence[str] = (),
    standardize: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skip_rows: int = 0,
) -> Benchmark:
    """Split a table of numbers, categories and text into experiences.

    A sample is a float32 vector: the columns of numbers, then those of categories, then those of
    text. Numbers are filled and scaled by the first experience's training rows. Nothing else is
    fitted.

    Args:
        table: a CSV, TSV or Parquet file, or a DataFrame.
        label: the column of classes; by default the one called label, class, category or target.
        test: a table of test data. Without one, ``test_share`` of each class is held out.
        n_experiences: how many groups the classes are split into, as evenly as can be. By default
            10, or half the number of classes if that is less, but at least 2.
        features: a backbone that embeds the text columns: the name or folder of a transformers or
            sentence-transformers model, or a module that takes a list of strings. If there is no
            text, a module gets the encoded rows. Without a backbone, words are hashed.
        seed: draws the order of the classes; None keeps them sorted.
        experience: a column that names each row's experience, in place of a split by class.
        scenario: by default ``"class"``, or ``"domain"`` if the first ``experience`` has all
            the classes.
        validation: the fraction of each class's training rows to hold out and serve as
            ``test_stream`` in place of the test data.
        test_share: the fraction of each class to test on, if there is no ``test``.
        device: where the backbone runs.
        progress: show a progress bar while embedding.
        columns: the columns to learn from; by default all but ``label`` and ``experience``.
        ignore: columns to leave out, such as ids.
        categories: columns to read as categories, whatever they look like.
        text: columns to read as text, whatever they look like.
        standardize: False leaves numbers at their own scale.
        separator: what separates the cells of a text file; by default the first line tells.
        decimal: ``"."`` or ``","``; needed only if a column leaves doubt, as 1,234 does.
        encoding: the encoding of a text file.
        skip_rows: the number of lines above the header of a text file.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"legs": [2, 4, 6, 8], "kind": ["hen", "cat", "ant", "mite"]})
        >>> benchmark = from_table(pd.concat([frame] * 5), label="kind")
        >>> benchmark.class_names, benchmark.n_classes_per_exp
        (['ant', 'cat', 'hen', 'mite'], [2, 2])
    """
    splitter = Splitter(n_experiences, seed, scenario, validation, test_share)
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    form = Format(separator, encoding, skip_rows)
    first = read_table(table, label, form)
    label = first.find_label(label)
    tables = [first] if test is None else [first, read_table(test, label, form, "test table")]
    split = splitter.split(
        required_names(tables, label),
        None if experience is None else required_names(tables, experience),
    )

    unused = {label, *_find(first, ignore), *_find(first, experience)}
    names = [n for n in _find(first, columns) or first.cells.columns if n not in unused]
    # A backbone with a single column to work on can only be meant for that one.
    lone = len(names) == 1 and features is not None and first.cells[names[0]].dtype == "string"
    training = np.concatenate([part.rows for part in split.train])
    texts = names if lone else _find(first, text)
    found = sort_columns(tables, names, training, decimal, _find(first, categories), texts)

    fit = split.train[0].rows
    blocks = [encode_numbers(values, fit, standardize) for values in found.numbers.values()]
    blocks += map(encode_categories, found.categories.values())
    if features is None:
        return split.serve(np.hstack([*blocks, *map(encode_words, found.texts.values())]), "table")
    if not found.texts and not isinstance(features, nn.Module):
        raise ValueError(
            f"The backbone {features} has nothing to embed: none of the columns {names} looks like "
            "text. Name one in text, or leave out features."
        )
    backbone = open_backbone(features, "text", device)
    if not found.texts:
        vectors, size = embed(backbone, Arrays(np.hstack(blocks)), progress)
        return split.serve(vectors, "embeddings", size)
    cells = [cell for column in found.texts.values() for cell in column]
    vectors, size = embed(backbone, Texts(cells), progress)
    data = np.hstack([*blocks, *np.split(vectors, len(found.texts))])
    return split.serve(data, "table" if blocks else "embeddings", size)


def _find(table: Table, names: Sequence[str] | None) -> list[str]:
    return [table.find(name) for name in ([names] if isinstance(names, str) else names or ())]
