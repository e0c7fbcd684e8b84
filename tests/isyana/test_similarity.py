import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Independent, Normal, kl_divergence
from torch.nn import functional

from avalanche_gln.isyana import _kernels
from avalanche_gln.isyana._autoencoder import Autoencoder
from avalanche_gln.isyana._similarity import ClassGaussians
from tests.isyana import reference


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4))
def test_kl_matches_torch_distributions(seed, n_p, n_q):
    torch.manual_seed(seed)
    mean_p, mean_q = torch.randn(n_p, 3).double(), torch.randn(n_q, 3).double()
    std_p, std_q = (2 * torch.randn_like(mean_p)).exp(), (2 * torch.randn_like(mean_q)).exp()
    p, q = Normal(mean_p[:, None], std_p[:, None]), Normal(mean_q, std_q)
    expected = kl_divergence(Independent(p, 1), Independent(q, 1))
    values = _kernels.similarity(*(v.numpy() for v in (mean_p, std_p**2, mean_q, std_q**2)))
    assert values == pytest.approx((1 / expected.mean(dim=0)).clamp(max=1).numpy(), rel=1e-6)


def test_similarity_matches_stored_samples_when_classes_miss_batches():
    torch.manual_seed(0)
    gaussians, expected = ClassGaussians(), []
    labels = [torch.tensor(y) for y in ([0, 0, 0, 0], [3], [3, 0, 3, 3, 3], [0, 0], [3, 3])]
    for experience in range(2):
        gaussians.freeze([0, 3] if experience else [])
        codes = [torch.randn(len(y), 3) + experience * 2 for y in labels]
        for z, y in zip(codes, labels, strict=True):
            gaussians.update(z, y)
        expected.append(reference.class_gaussians(codes, labels))
    values = [reference.similarity(expected[1], old) for old in expected[0]]
    assert max(values) < 1
    assert gaussians.to_old_classes([0, 3]).tolist() == pytest.approx(values, rel=1e-4)
    matrix = torch.tensor([[1, torch.nan], [sum(values) / 2, 1]]).float()
    torch.testing.assert_close(gaussians.between_experiences([2], [0, 3]), matrix, equal_nan=True)


def test_a_repeated_single_sample_has_similarity_one():
    gaussians = ClassGaussians()
    gaussians.update(torch.ones(1, 3), torch.tensor([0]))
    gaussians.freeze([0])
    gaussians.update(torch.ones(1, 3), torch.tensor([0]))
    assert gaussians.to_old_classes([0]).tolist() == [1]


def test_autoencoder_trains_as_autograd_and_adam_would():
    autoencoder = Autoencoder.create(20, seed=0)
    views = autoencoder.layers(autoencoder.parameters)
    assert [tuple(w.shape) for w, _, _ in views] == [(128, 20), (64, 128), (12, 64), (3, 12)]
    layers = [[part.clone().requires_grad_() for part in layer] for layer in views]
    parameters = [part for layer in layers for part in layer]
    optimizer = torch.optim.Adam(parameters, lr=1e-3)
    generator = torch.Generator().manual_seed(0)
    for _ in range(5):
        out = x = torch.rand(16, 20, generator=generator)
        for i, (weight, bias, _) in enumerate(layers):
            out = functional.linear(out.relu() if i else out, weight, bias)
        codes = out
        for i, (weight, _, bias) in enumerate(reversed(layers)):
            out = functional.linear(out.relu() if i else out, weight.T, bias)
        optimizer.zero_grad()
        functional.mse_loss(out, x).backward()
        gradient = torch.cat([part.grad.flatten() for part in parameters])
        torch.testing.assert_close(
            autoencoder.codes_and_gradient(x)[1], gradient, atol=1e-7, rtol=1e-3
        )
        optimizer.step()
        torch.testing.assert_close(autoencoder.learn(x), codes)
    torch.testing.assert_close(autoencoder.parameters, torch.cat([p.flatten() for p in parameters]))


def test_a_nan_input_does_not_poison_the_autoencoder():
    autoencoder = Autoencoder.create(4, seed=0)
    before = autoencoder.parameters.clone()
    autoencoder.learn(torch.full((2, 4), torch.nan))
    assert torch.equal(autoencoder.parameters, before)
