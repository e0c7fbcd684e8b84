"""The tied-weight autoencoder in whose latent space classes are compared."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.optim.adam import adam

WIDTHS = (128, 64, 12, 3)


@dataclass
class Autoencoder:
    """An input-128-64-12-3 encoder, with its transpose as decoder, trained by Adam at 0.001.

    Hidden layers are ReLU; the code and the reconstruction are linear. It runs beside every
    training step, so the parameters share one flat tensor, for one fused Adam call, and the
    gradient is written out: autograd would take longer than the arithmetic.
    """

    n_inputs: int
    parameters: Tensor
    first_moment: Tensor
    second_moment: Tensor
    step: Tensor

    @classmethod
    def create(cls, n_inputs: int, seed: int) -> "Autoencoder":
        """Initialise as ``nn.Linear`` does, but with zero biases and a generator of its own."""
        size = sum(a * b + a + b for a, b in pairwise((n_inputs, *WIDTHS)))
        flat = torch.zeros(size, dtype=torch.float32)
        self = cls(n_inputs, flat, flat.clone(), flat.clone(), flat.new_zeros(()))
        generator = torch.Generator().manual_seed(seed)
        for weight, _, _ in self.layers(flat):
            bound = weight.shape[1] ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
        return self

    def layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Views of ``flat``: each layer's ``[out, in]`` weight, encoder bias and decoder bias."""
        shapes = list(pairwise((self.n_inputs, *WIDTHS)))
        parts = iter(flat.split([n for a, b in shapes for n in (a * b, b, a)]))
        return [(next(parts).view(b, a), next(parts), next(parts)) for a, b in shapes]

    def learn(self, x: Tensor) -> Tensor:
        """Take one step on ``[batch, inputs]``; return the ``[batch, 3]`` codes from before it."""
        if self.parameters.device != x.device:
            for name in ("parameters", "first_moment", "second_moment", "step"):
                setattr(self, name, getattr(self, name).to(x.device))
        codes, gradient = self.codes_and_gradient(x)
        if math.isfinite(gradient.dot(gradient)):
            adam(
                [self.parameters],
                [gradient],
                [self.first_moment],
                [self.second_moment],
                [],
                [self.step],
                fused=x.device.type in ("cpu", "cuda"),
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=1e-3,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
        return codes

    def codes_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The codes of ``x``, and the flat gradient of its mean squared reconstruction error."""
        layers = self.layers(self.parameters)
        depth = len(layers)
        encoded = [x]
        for i, (weight, bias, _) in enumerate(layers):
            out = torch.addmm(bias, encoded[-1], weight.T)
            encoded.append(out.relu_() if i < depth - 1 else out)
        decoded = {depth: encoded[depth]}  # decoded[i] mirrors encoded[i].
        for i, (weight, _, bias) in reversed(list(enumerate(layers))):
            out = torch.addmm(bias, decoded[i + 1], weight)
            decoded[i] = out.relu_() if i > 0 else out

        gradient = torch.empty_like(self.parameters)
        slots = self.layers(gradient)
        error = decoded[0].sub_(x).mul_(2 / x.numel())
        for i, (weight_slot, _, bias_slot) in enumerate(slots):
            torch.mm(decoded[i + 1].T, error, out=weight_slot)
            torch.sum(error, dim=0, out=bias_slot)
            error = error @ layers[i][0].T
            if i < depth - 1:
                error *= decoded[i + 1].sign()
        for i, (weight_slot, bias_slot, _) in reversed(list(enumerate(slots))):
            weight_slot.addmm_(error.T, encoded[i])
            torch.sum(error, dim=0, out=bias_slot)
            if i > 0:
                error = (error @ layers[i][0]).mul_(encoded[i].sign())
        return encoded[depth], gradient
