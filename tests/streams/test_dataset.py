"""The direct read gives what Avalanche's own per-sample read gives, or steps aside."""

import pickle

import numpy as np
import pytest
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.benchmarks.utils.classification_dataset import _taskaware_classification_subset
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, default_collate

from avalanche_gln._reading.batches import Batches
from avalanche_gln._reading.collating import read_tensors
from avalanche_gln._reading.reader import direct_reader
from avalanche_gln.streams import from_tensors


def datasets():
    pairs = [(torch.arange(20.0).view(10, 2) + 100 * i, torch.arange(10) % 3) for i in range(3)]
    return [experience.dataset for experience in from_tensors(pairs, pairs, "task").train_stream]


def assert_reads_like_avalanche(data):
    expected = default_collate([AvalancheDataset.__getitem__(data, i) for i in range(len(data))])
    for batch in (
        default_collate([data[i] for i in range(len(data))]),
        next(iter(DataLoader(data, len(data)))),
        next(iter(DataLoader(data, len(data), collate_fn=data.collate_fn))),
        next(iter(Batches(data, len(data)))),
    ):
        torch.testing.assert_close(batch, expected, rtol=0, atol=0)


STEPS = st.one_of(
    st.tuples(st.just("subset"), st.lists(st.integers(0, 99), min_size=1, max_size=12)),
    st.tuples(st.sampled_from(["append", "prepend", "retask"]), st.integers(0, 2)),
    st.tuples(st.sampled_from(["train", "eval", "transform", "freeze", "remap"]), st.none()),
)


@pytest.mark.filterwarnings("ignore:Concatenated datasets")
@settings(max_examples=150)
@given(st.lists(STEPS, max_size=6))
def test_any_history_of_changes(steps):
    parts = datasets()
    data = parts[0]
    for step, value in steps:
        data[0]  # Whatever a read has cached must not outlive the change.
        if step == "subset":
            data = data.subset([index % len(data) for index in value])
        elif step in ("append", "prepend"):
            data = data.concat(parts[value]) if step == "append" else parts[value].concat(data)
        elif step == "retask":
            tasks = [(value + index) % 3 for index in range(len(data))]
            data = data.update_data_attribute("targets_task_labels", tasks)
        elif step == "transform":
            data = data.replace_current_transform_group(torch.neg)
        elif step == "freeze":
            data = data.freeze_transforms()
        elif step == "remap":
            data = _taskaware_classification_subset(data, class_mapping=[2, 0, 1])
        else:
            data = getattr(data, step)()
    assert_reads_like_avalanche(data)
    if not {"transform", "remap", "freeze"} & {step for step, _ in steps}:
        assert direct_reader(data) is not None


def test_a_transform_is_never_skipped():
    data = datasets()[0]
    x, _ = read_tensors(data)
    flipped = data.replace_current_transform_group(torch.neg).subset([3, 1])
    assert torch.equal(read_tensors(flipped)[0], -x[[3, 1]])
    assert torch.equal(read_tensors(flipped.eval())[0], x[[3, 1]])


def test_a_collate_function_is_never_skipped():
    def doubled(samples):
        x, y, task = default_collate(samples[:])
        return [2 * x, y, task]

    data = datasets()[0]
    custom = type(data)([data], collate_fn=doubled)
    assert torch.equal(read_tensors(custom)[0], 2 * read_tensors(data)[0])


def test_changing_a_sample_leaves_the_data_alone():
    data = datasets()[1]
    data[0][0].zero_()
    read_tensors(data)[0].zero_()
    assert pickle.loads(pickle.dumps(data))[0][0].tolist() == [100, 101]


def test_the_order_depends_on_seed_experience_and_epoch_alone():
    data = datasets()[0]

    def order(data, size, epoch=0, **options):
        batches = Batches(data, size, **options)
        batches.epoch = epoch
        assert len(list(batches)) == len(batches)
        return (torch.cat([x[:, 0] for x, _, _ in batches]) / 2).long().tolist()

    random_state = torch.get_rng_state()
    shuffled = order(data, 3, seed=1)
    assert sorted(shuffled) == order(data, 3) == list(np.arange(10))
    assert shuffled == order(data.replace_current_transform_group(torch.clone), 7, seed=1)
    assert shuffled[:9] == order(data, 3, seed=1, drop_last=True)
    for other in ({"seed": 2}, {"seed": 1, "experience": 1}, {"seed": 1, "epoch": 1}):
        assert order(data, 3, **other) != shuffled
    assert torch.equal(random_state, torch.get_rng_state())
