import numpy as np
import pytest
import torch

from avalanche_gln.streams import from_tensors, read_tensors

X = torch.arange(24.0).reshape(6, 2, 2)
Y = torch.tensor([0, 1, 0, 1, 4, 4])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.double(), Y.int()),
        (X.bfloat16(), Y.float()),
        (X.byte(), Y.byte()),
        (X.numpy(), Y.numpy()),
        (X.tolist(), Y.tolist()),
        (X.clone().requires_grad_(), Y),
        (X.transpose(0, 2).contiguous().transpose(0, 2), Y),
    ],
)
def test_ordinary_variations_give_the_same_samples(x, y):
    dataset = from_tensors([(x, y)], [(x, y)]).train_stream[0].dataset
    torch.testing.assert_close(read_tensors(dataset), (X, Y), rtol=0, atol=0)


@pytest.mark.parametrize(("scenario", "tasks"), [("class", [[0], [0]]), ("task", [[0], [1]])])
def test_experiences_describe_themselves(scenario, tasks):
    pairs = [(X[:4], Y[:4]), (X[4:], Y[4:])]
    benchmark = from_tensors(iter(pairs), pairs, scenario)
    first, second = benchmark.train_stream
    assert [first.task_labels, second.task_labels] == tasks
    assert benchmark.test_stream[1].dataset[0][1:] == [4, tasks[1][0]]
    assert (first.future_classes, second.previous_classes) == ([4], [0, 1])
    assert (benchmark.n_classes, benchmark.n_classes_per_exp) == (5, [2, 1])
    assert benchmark.input_shape == (2, 2)


def test_validation_is_a_fixed_share_of_each_class_and_replaces_the_test_data():
    x, y = torch.arange(100.0)[:, None], (torch.arange(100) >= 80).long()
    one, two = (from_tensors([(x, y)], [(-x - 1, y)], validation=0.25) for _ in range(2))
    kept, _ = read_tensors(one.train_stream[0].dataset)
    held, labels = read_tensors(one.test_stream[0].dataset)
    assert labels.bincount().tolist() == [20, 5]
    assert torch.equal(torch.cat([kept, held]).sort(0).values, x)
    assert torch.equal(kept, kept.sort(0).values)
    assert torch.equal(held, read_tensors(two.test_stream[0].dataset)[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": []}, "at least one experience"),
        ({"train": [(X, Y)] * 2}, "have 2 and 1"),
        ({"train": (X, Y)}, r"train\[0\] must be an \(x, y\) pair"),
        ({"train": [(X, Y[:3])]}, r"\[6, 2, 2\] and \[3\]"),
        ({"train": [(X[:0], Y[:0])]}, "no train samples"),
        ({"test": [(X[:, 0], Y)]}, "one shape"),
        ({"test": [(X / 0, Y)]}, r"test\[0\] holds NaN"),
        ({"test": [(X.double() * 1e300, Y)]}, "too large for float32"),
        ({"train": [(X, -Y)]}, "whole numbers"),
        ({"train": [(X, Y / 2)]}, "whole numbers"),
        ({"train": [(X, np.array(list("abcdef")))]}, "real numbers"),
        ({"scenario": "classes"}, "scenario"),
        ({"validation": 1}, "validation"),
        ({"train": [(X[:2], Y[:2])], "validation": 0.5}, "no validation samples"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        from_tensors(**{"train": [(X, Y)], "test": [(X, Y)]} | change)
