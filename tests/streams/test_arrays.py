import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from avalanche_gln.streams import from_npz, from_path, from_tensors, split_classes, split_digits
from tests.streams.contents import assert_same, groups, served

X = np.random.RandomState(0).rand(40, 3).astype(np.float32)
Y = np.arange(40) % 4


def pairs(stream):
    x, y = served(stream)
    return sorted(zip(x.flatten(1).tolist(), y.tolist(), strict=True))


@settings(max_examples=20)
@given(st.lists(st.integers(4, 12), min_size=2, max_size=9), st.integers(0, 99), st.data())
def test_any_order_serves_each_sample_once_with_the_same_label_and_role(sizes, seed, data):
    count = data.draw(st.integers(1, len(sizes)))
    y = np.repeat(np.arange(len(sizes)), sizes)
    x, names = np.arange(len(y))[:, None], [f"class {label}" for label in y]
    drawn, plain = split_classes(x, names, None, count, seed), split_classes(x, names)
    assert sorted(pairs(drawn.train_stream) + pairs(drawn.test_stream)) == [
        ([row], label) for row, label in enumerate(y)
    ]
    assert drawn.n_experiences == count
    assert sum(drawn.n_classes_per_exp) == len(sizes)
    assert max(drawn.n_classes_per_exp) - min(drawn.n_classes_per_exp) <= 1
    assert pairs(drawn.test_stream) == pairs(plain.test_stream)
    assert np.bincount(served(drawn.test_stream)[1]).tolist() == [round(n / 5) for n in sizes]
    tuning = split_classes(x, names, None, count, seed, validation=0.3)
    assert pairs(tuning.test_stream) == pairs(split_classes(x, names, validation=0.3).test_stream)
    assert sorted(pairs(tuning.train_stream) + pairs(tuning.test_stream)) == pairs(
        plain.train_stream
    )


@pytest.mark.parametrize("validation", [0, 0.2])
def test_a_seed_reorders_a_built_in_benchmarks_classes_and_nothing_else(validation):
    plain, drawn = (split_digits("class", validation=validation, seed=s) for s in (None, 1))
    order = np.random.RandomState(1).permutation(10).reshape(5, 2)
    assert groups(drawn) == np.sort(order).tolist() != groups(plain)
    assert pairs(drawn.train_stream) == pairs(plain.train_stream)
    assert pairs(drawn.test_stream) == pairs(plain.test_stream)
    assert groups(split_digits("task", seed=1)) == [[0, 1]] * 5
    assert (plain.input_kind, plain.backbone_bytes) == ("pixels", 0)


def test_labels_that_are_numbers_are_sorted_by_value():
    assert split_classes(X, np.array([10.0, 2, -1, 5])[Y]).class_names == ["-1", "2", "5", "10"]


def test_labels_restart_and_lose_their_names_outside_the_class_scenario():
    benchmark = split_classes(X, Y, scenario="task")
    assert (groups(benchmark), benchmark.class_names) == ([[0, 1], [0, 1]], None)
    assert benchmark.test_stream[1].dataset[0][2] == 1


def test_a_class_with_one_sample_is_learned_and_pointed_out():
    with pytest.warns(UserWarning, match="no sample to test on: '9'"):
        benchmark = split_classes(X, [*Y[:-1], 9])
    assert groups(benchmark) == [[0, 1, 2], [3, 4]]


def test_uint8_images_are_served_with_channels_first_in_0_to_1():
    images = np.random.RandomState(0).randint(0, 256, (40, 5, 4, 3), dtype=np.uint8)
    benchmark = split_classes(images, Y)
    assert benchmark.input_kind == "pixels"
    assert_same(benchmark, split_classes(images.transpose(0, 3, 1, 2) / 255, Y))


def test_token_ids_stay_integers_on_request():
    ids = torch.arange(120).view(40, 3) + 2**24 + 1
    parts = [(ids[:20], Y[:20]), (ids[20:], Y[20:])]
    stream = from_tensors(parts, parts, token_ids=True).train_stream
    both = stream[0].dataset.concat(stream[1].dataset)
    x, *_ = next(iter(torch.utils.data.DataLoader(both, 40, collate_fn=both.collate_fn)))
    assert x.dtype == torch.int64
    assert torch.equal(x, ids)
    assert served(split_classes(ids, Y, token_ids=True).train_stream)[0].dtype == torch.int64
    assert served(from_tensors(parts, parts).train_stream)[0].dtype == torch.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[1:]}, "each of the 40 samples"),
        ({"y": [None, *Y[1:]]}, "lacks 1 values"),
        ({"x": X * np.nan}, "NaN"),
        ({"test": (X[:, :2], Y)}, "must be alike"),
        ({"n_experiences": 5}, "only 4 classes"),
        ({"n_experiences": 0}, "n_experiences"),
        ({"seed": -1}, "seed"),
        ({"test_share": 1}, "test_share"),
        ({"experience": np.arange(40)}, "Too many experiences"),
        ({"test": (X[:2], Y[:2])}, "'2', '3' has no test samples"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        split_classes(**{"x": X, "y": Y, **options})


@pytest.mark.parametrize(
    "names",
    [
        "x_train y_train x_test y_test",
        "train_images train_labels test_images test_labels",
        "X y X_test y_test",
    ],
)
def test_an_npz_file_with_usual_names(names, tmp_path):
    labels = np.array([*"abcd"])[Y]
    arrays = X[:32], labels[:32], X[32:], labels[32:, None]
    np.savez(tmp_path / "data.npz", **dict(zip(names.split(), arrays, strict=True)))
    assert_same(from_path(tmp_path / "data.npz"), split_classes(*arrays[:2], arrays[2:]))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "kinds": Y}, r"Its arrays are \['x', 'kinds'\]"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
        ({"x": X, "y": Y, "x_test": X}, "no array 'y_test'"),
    ],
)
def test_a_bad_npz_file_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        from_npz(tmp_path / "data.npz")


def test_a_path_refuses_what_it_cannot_use(tmp_path):
    (tmp_path / "data.npz").write_text("x,y")
    with pytest.raises(ValueError, match=r"no \.npz file"):
        from_path(tmp_path / "data.npz")
    with pytest.raises(ValueError, match="folder of images, which takes no experience"):
        from_path(tmp_path, experience="day")
    with pytest.raises(FileNotFoundError, match="absent"):
        from_path(tmp_path / "absent.csv")
