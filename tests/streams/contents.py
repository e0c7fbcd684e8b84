"""What a benchmark serves, read sample by sample as any Avalanche strategy would."""

import torch


def served(stream):
    """The inputs and labels of all of a stream's experiences."""
    samples = [e.dataset[i] for e in stream for i in range(len(e.dataset))]
    return torch.stack([s[0] for s in samples]), torch.tensor([int(s[1]) for s in samples])


def groups(benchmark):
    return [sorted(e.classes_in_this_experience) for e in benchmark.train_stream]


def assert_same(one, other):
    assert one.class_names == other.class_names
    for name in ("train", "test"):
        torch.testing.assert_close(served(one.streams[name]), served(other.streams[name]))
