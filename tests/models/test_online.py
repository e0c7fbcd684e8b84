"""Finding the class that a saved file names."""

import pytest
import torch

from avalanche_gln.models import (
    GatedLinearNetwork,
    HalfspaceGating,
    OnlineClassifier,
    RandomFeatureClassifier,
)


def define():
    class Mine(RandomFeatureClassifier):
        @property
        def config(self):
            return super().config | {"model": "Mine"}

    return Mine


def test_a_class_that_is_defined_again_still_loads(tmp_path):
    first, second = define(), define()
    model = second(8, seed=0)
    model.learn(torch.eye(3), [0, 1, 2])
    model.save(path := tmp_path / "mine.pt")
    for reader, expected in ((first, first), (second, second), (OnlineClassifier, second)):
        loaded = reader.load(path)
        assert type(loaded) is expected
        assert torch.equal(loaded(torch.eye(3)), model(torch.eye(3)))


def test_a_namesake_does_not_take_over_our_files():
    namesake = type("GatedLinearNetwork", (GatedLinearNetwork,), {"__module__": __name__})
    config = GatedLinearNetwork(HalfspaceGating()).config
    assert type(OnlineClassifier.from_config(config)) is GatedLinearNetwork
    assert type(namesake.from_config(config)) is namesake


def test_another_kind_of_model_is_refused():
    config = RandomFeatureClassifier(8).config
    with pytest.raises(ValueError, match="a RandomFeatureClassifier, not a GatedLinearNetwork"):
        GatedLinearNetwork.from_config(config)
    with pytest.raises(ValueError, match="has to be imported first"):
        OnlineClassifier.from_config(config | {"model": "Absent"})
