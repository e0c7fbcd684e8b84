"""Small gradient-trained strategies for the tests of ISYANA, its controls and XdG."""

from functools import cache

import torch
from avalanche.models import IncrementalClassifier, MultiHeadClassifier, MultiTaskModule
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from torch import nn

from avalanche_gln.streams import split_digits

digits = cache(split_digits)


def trunk():
    return nn.Sequential(
        nn.Flatten(), nn.Linear(64, 20), nn.ReLU(inplace=True), nn.Linear(20, 10), nn.Sigmoid()
    )


class MultiHead(MultiTaskModule):
    """Runs the trunk once per task in the batch, as Avalanche's base class does."""

    def __init__(self):
        super().__init__()
        self.features, self.classifier = trunk(), MultiHeadClassifier(10)

    def forward_single_task(self, x, task_label):
        return self.classifier(self.features(x), task_label)


class SharedPass(MultiHead):
    def forward(self, x, task_labels):
        return self.classifier(self.features(x), task_labels)


def make_model(head):
    torch.manual_seed(0)
    if head in ("multi", "shared pass"):
        return MultiHead() if head == "multi" else SharedPass()
    model = nn.Sequential()
    model.features = trunk()
    model.classifier = nn.Linear(10, 10) if head == "single" else IncrementalClassifier(10)
    return model


def make_strategy(head, plugins, kind=Naive, optimizer=torch.optim.SGD, lr=0.1, **options):
    model = make_model(head)
    options.setdefault("evaluator", EvaluationPlugin(loggers=[]))
    return kind(
        model=model,
        optimizer=optimizer(model.parameters(), lr),
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=64,
        eval_mb_size=200,
        plugins=plugins,
        **options,
    )


def assert_same_weights(first, second, tolerance=0.0):
    first, second = first.model.state_dict(), second.model.state_dict()
    torch.testing.assert_close(first, second, rtol=0, atol=tolerance)
