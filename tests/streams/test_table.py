import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler

from avalanche_gln.streams import from_path, from_table
from tests.streams.contents import assert_same, groups, served


@pytest.fixture
def frame():
    random = np.random.RandomState(0)
    return pd.DataFrame(
        {
            "weight": np.r_[np.nan, random.rand(39).round(2) * 64],
            "colour": random.choice(["red", "grün", None], 40),
            "note": [f'a "note", number {i}\nof many' for i in range(40)],
            "kind": ["NA", "null", "b", "a"] * 10,
        }
    )


def write(tmp_path, text, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def csv(frame, **options):
    return frame.to_csv(**{"index": False, **options})


FORMS = {
    "plain": csv,
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "byte-order mark": lambda f: "\ufeff" + csv(f),
    "byte-order mark before the label": lambda f: "\ufeff" + csv(f[["kind", *f.columns[:-1]]]),
    "byte-order mark before row numbers": lambda f: "\ufeff" + csv(f, index=True, sep=";"),
    "byte-order mark before a quote": lambda f: (
        "\ufeff" + csv(f[["kind", *f.columns[:-1]]], quoting=1)
    ),
    "CRLF": lambda f: csv(f).replace("\n", "\r\n"),
    "empty rows": lambda f: csv(f[:9]) + "\n,,,\n" + csv(f[9:], header=False) + ",,,\n\n",
    "title": lambda f: "Our animals,,,\n,,,\n" + csv(f),
    "letter case": lambda f: csv(f.rename(columns=str.upper)),
    "row numbers": lambda f: csv(f, index=True),
    "a word for missing": lambda f: csv(f.assign(weight=f.weight.astype(object).fillna("N/A"))),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_users_save_it_gives_the_frames_result(form, frame, tmp_path):
    benchmark = from_path(write(tmp_path, FORMS[form](frame)), label="kind")
    assert benchmark.class_names == ["NA", "a", "b", "null"]
    assert (benchmark.input_shape, benchmark.input_kind) == ((1 + 32 + 1024,), "table")
    assert_same(benchmark, from_table(frame, "kind"))


def test_parquet_and_overrides_give_the_frames_result(frame, tmp_path):
    frame.to_parquet(tmp_path / "data.parquet")
    assert_same(from_path(tmp_path / "data.parquet", label="kind"), from_table(frame, "kind"))
    path = write(tmp_path, ("My title\n" + csv(frame, sep="|")).encode("cp1252"))
    options = {"separator": "|", "encoding": "cp1252", "skip_rows": 1}
    assert_same(from_path(path, label="kind", **options), from_table(frame, "kind"))


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["1,5", "1.234,5"], None, [1.5, 1234.5]),
        (["1,234.5", "1,234"], None, [1234.5, 1234]),
        (["1,234", "7"], ",", [1.234, 7]),
        (["1,234", "7"], ".", [1234, 7]),
        (["$1 234 567.5", "\u22122E-1"], None, [1234567.5, -0.2]),
        (["TRUE", "false"], None, [1, 0]),
        (["1970/01/02", "1970-01-01T00:01:00Z"], None, [86400, 60]),
    ],
)
def test_numbers_are_read_as_they_were_meant(cells, decimal, values):
    frame = pd.DataFrame({"x": cells * 2, "label": ["a", "b"] * 2})
    x, _ = served(from_table(frame, decimal=decimal, standardize=False).train_stream)
    assert x.flatten().tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("row", "values"),
    [("0,5;1.234", [0.5, 1234]), ("0,5;1,234", [0.5, 1.234]), ("0.5;1,234", [0.5, 1234])],
)
def test_the_other_columns_settle_a_doubtful_mark(row, values, tmp_path):
    path = write(tmp_path, "x;y;label\n" + f"{row};a\n{row};b\n" * 2)
    x, _ = served(from_table(path, standardize=False).train_stream)
    assert x[0].tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,a\n", "no column 'label'. Its columns are 'x', 'y'"),
        ("Our animals\nx,label\n1,a\n", "title"),
        ("x,label\n1,a\n2,3,b\n", "line 3"),
        ('x,label\n1,a\n"2,b\n3,a\n', "quote"),
        ("x,x,label\n1,2,a\n", "two columns called 'x'"),
        ("x,label\n1,a\n2,\n", "first in row 3"),
        ("x,label\n1,a\nx,label\n", "Row 3 .* repeats the header"),
        ("x,label\n", "no rows"),
        ("", "is empty"),
        ("x,label\n1,é\n".encode("cp1252"), "set encoding"),
        ("x;label\n" + "1,234;a\n2;b\n" * 5, "row 2, column 'x', holds '1,234'.*Set decimal"),
        ("x,label\n" + "1,a\n2,b\n" * 5 + "1O,a\n", "row 12, column 'x', holds '1O'"),
        ("x,label\n" + "1,a\n2,b\n" * 5 + "1e99,a\n", "too large"),
        ("x,label\n" + "01/02/2024,a\n01/03/2024,b\n" * 5, "dates must look like"),
        ("x,label\n" + "2 Jan 2024,a\n3 May 2024,b\n" * 5, "dates must look like"),
        ("x;label\n" + "1.200;a\n2;b\n" * 5, "Set decimal"),
        ("x,label\n" + "1,a\n" * 5, "two classes"),
        ("x,label\n" + "".join(f"1,{i}\n" for i in range(50)), "Too many classes"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_table(write(tmp_path, text), "label")


def test_an_id_as_the_label_is_refused_before_the_backbone_is_looked_for(frame):
    with pytest.raises(ValueError, match="Too many classes"):
        from_table(frame, "note", features="no such model")


def test_an_id_among_the_columns_is_pointed_out_and_can_be_ignored(frame):
    with pytest.warns(UserWarning, match="'id' looks like an id"):
        from_table(frame.assign(id=range(40)), "kind")
    assert_same(
        from_table(frame.assign(id=range(40)), "kind", ignore=["ID"]), from_table(frame, "kind")
    )
    assert from_table(frame, "kind", columns=["weight"]).input_shape == (1,)


def test_test_columns_are_matched_by_name(frame):
    shuffled = frame.iloc[:, ::-1].rename(columns=str.title).assign(extra=1)
    assert_same(from_table(frame, "kind", shuffled), from_table(frame, "kind", frame))
    with pytest.raises(ValueError, match="test table has no column 'note'"):
        from_table(frame, "kind", frame.drop(columns="note"))
    with pytest.raises(ValueError, match="training data lacks: 'z'"):
        from_table(frame, "kind", frame.replace("a", "z"))


def test_numbers_are_scaled_by_the_first_experiences_training_rows():
    x = np.random.RandomState(0).rand(80, 3)
    frame = pd.DataFrame(x).assign(label=np.arange(80) // 20)
    benchmark = from_table(frame, test=frame.assign(**{"label": frame.label.to_numpy()[::-1]}))
    expected = StandardScaler().fit(x[:40]).transform(x)
    np.testing.assert_allclose(served(benchmark.train_stream)[0], expected, atol=1e-6)


def test_future_validation_and_test_rows_change_nothing_in_the_first_experience(frame):
    def first(table, **options):
        benchmark = from_table(table, "kind", validation=0.3, **options)
        return served(benchmark.train_stream[:1])[0]

    rows = first(frame.assign(weight=np.arange(40.0) * 2), standardize=False)[:, 0] / 2
    changed = frame.copy()
    changed.loc[~frame.index.isin(rows.tolist()), ["weight", "colour", "note"]] = (
        1e6,
        "new",
        "x y z",
    )
    assert torch.equal(first(changed), first(frame))


@pytest.mark.parametrize("late", [["owl", "bat"], [3e6, 4e6], ["a new word", "one more phrase"]])
@pytest.mark.parametrize("empty_at_first", [False, True])
def test_what_first_appears_in_a_later_experience_still_tells_classes_apart(late, empty_at_first):
    early = None if empty_at_first else type(late[0])(0)
    benchmark = from_table(pd.DataFrame({"x": [early, early, *late] * 10, "label": [*"abcd"] * 10}))
    x, y = served(benchmark.train_stream[1:])
    assert x.abs().max() < 25
    test_x, test_y = served(benchmark.test_stream[1:])
    assert RidgeClassifier(1e-3).fit(x, y).predict(test_x).tolist() == test_y.tolist()


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (np.tile([10, 2], 20), [2, 10]),
        (np.tile(["day 10", "day 2"], 20), ["day 2", "day 10"]),
        (np.repeat(["before", "after"], 20), ["before", "after"]),
    ],
)
def test_a_column_names_the_experiences(names, order):
    frame = pd.DataFrame(
        {"x": [order.index(n) for n in names], "when": names, "label": [*"aabb"] * 10}
    )
    benchmark = from_table(frame, experience="when", standardize=False, seed=3)
    assert (benchmark.scenario, groups(benchmark)) == ("domain", [[0, 1], [0, 1]])
    assert served(benchmark.train_stream)[0].flatten().tolist() == [0] * 16 + [1] * 16
    assert served(benchmark.test_stream)[0].flatten().tolist() == [0] * 4 + [1] * 4


def test_a_column_of_lists_is_read_as_numbers(tmp_path):
    x = np.random.RandomState(0).rand(20, 3)
    pd.DataFrame({"x": list(x), "label": [0, 1] * 10}).to_parquet(tmp_path / "lists.parquet")
    flat = pd.DataFrame(x).assign(label=[0, 1] * 10)
    assert_same(from_table(tmp_path / "lists.parquet"), from_table(flat))


def test_a_changed_file_is_read_again(tmp_path):
    for names in ("ab", "cde"):
        path = write(tmp_path, "x,label\n" + "".join(f"1,{name}\n" for name in names * 5))
        assert from_table(path).class_names == list(names)
