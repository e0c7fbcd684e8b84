import pytest
import torch
from avalanche.benchmarks import benchmark_from_datasets, nc_benchmark
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import TensorDataset

from avalanche_gln.streams import blurry, from_tensors, read_tensors


def numbered(sizes, scenario="task"):
    """Each sample holds its own number, and has its experience as the label."""
    parts = torch.arange(sum(sizes)).float()[:, None].split(sizes)
    pairs = [(x, torch.full((len(x),), i)) for i, x in enumerate(parts)]
    return from_tensors(pairs, pairs, scenario)


def in_order(stream):
    return map(torch.cat, zip(*(read_tensors(one.dataset) for one in stream), strict=True))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(0, 4), st.integers(0, 9))
def test_each_sample_comes_once_with_its_label_and_task(sizes, overlap, seed):
    original = numbered(sizes)
    mixed = blurry(original, overlap, seed)
    assert [len(one.dataset) for one in mixed.train_stream] == sizes
    (x, y), (_, labels) = in_order(mixed.train_stream), in_order(original.train_stream)
    assert sorted(x.flatten().tolist()) == list(range(sum(sizes)))
    assert torch.equal(y, labels[x.flatten().long()])
    assert [task for one in mixed.train_stream for _, _, task in one.dataset] == y.tolist()
    assert torch.equal(*(next(in_order(one.test_stream)) for one in (mixed, original)))


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_one_task_fades_linearly_into_the_next(overlap):
    _, labels = in_order(blurry(numbered([10_000] * 4), overlap).train_stream)
    shares = (labels[15_000:25_000] >= 2).float().view(10, -1).mean(dim=1)
    times = torch.linspace(-0.45, 0.45, 10)
    expected = (0.5 + times / max(overlap, 1e-9)).clamp(0, 1)
    torch.testing.assert_close(shares, expected, rtol=0, atol=0.06)


def test_avalanches_own_benchmarks_keep_their_transforms():
    data = TensorDataset(torch.ones(40, 2), torch.arange(40) % 4)
    data.targets = data.tensors[1].tolist()
    original = nc_benchmark(data, data, 2, task_labels=False, train_transform=lambda x: 3 * x)
    first = blurry(original, 2).train_stream[0]
    assert len(first.classes_in_this_experience) == 4
    assert read_tensors(first.dataset)[0].unique().tolist() == [3]


@pytest.mark.parametrize("arguments", [{"overlap": -1}, {"seed": 0.5}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        blurry(numbered([2, 2]), **arguments)


def test_a_validation_stream_stays():
    train, valid = ([one.dataset for one in numbered(n).train_stream] for n in ([9, 9], [2, 3]))
    mixed = blurry(benchmark_from_datasets(train=train, test=train, valid=valid))
    assert [len(one.dataset) for one in mixed.valid_stream] == [2, 3]
