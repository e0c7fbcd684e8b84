"""The baselines of ISYANA's paper for which Avalanche 0.6.0's own plugins will not do.

EWC there is slow on many tasks, SI does nothing on the CPU, and generative replay fails with
several heads.
"""

import copy

import torch
from avalanche.core import SupervisedPlugin
from avalanche.training.plugins import EWCPlugin
from torch import nn
from torch.nn import functional


def pull(model, importances, anchors, strength):
    """Add the gradient of ``strength * Σ importance * (weight - anchor)²``."""
    for name, weight in model.named_parameters():
        # A finished head has no gradient and sits at its anchor.
        if name in importances and weight.grad is not None:
            distance = weight.detach() - anchors[name]
            weight.grad.addcmul_(importances[name], distance, value=2 * strength)


class MergedEWC(SupervisedPlugin):
    """Avalanche's EWC, with its importances, at a cost that does not grow with the tasks.

    A sum of quadratic penalties is one quadratic about their weighted mean, so the gradient is the
    same. ``online`` anchors at the latest weights instead: online EWC with a decay of 1.
    """

    def __init__(self, strength, online=False):
        super().__init__()
        self.strength, self.online = strength, online
        self.importances, self.anchors = {}, {}

    def after_backward(self, strategy, **kwargs):
        pull(strategy.model, self.importances, self.anchors, self.strength)

    def after_training_exp(self, strategy, **kwargs):
        fisher = EWCPlugin(self.strength).compute_importances(
            strategy.model,
            strategy._criterion,
            strategy.optimizer,
            strategy.experience.dataset,
            strategy.device,
            strategy.train_mb_size,
        )
        for name, weight in strategy.model.named_parameters():
            new = fisher[name].data
            total = self.importances[name] = self.importances.get(name, 0) + new
            if self.online or name not in self.anchors:
                self.anchors[name] = weight.detach().clone()
            else:
                self.anchors[name].lerp_(weight.detach(), (new / total).nan_to_num())


class SynapticIntelligence(SupervisedPlugin):
    """SI (Zenke, Poole and Ganguli, 2017) for plain SGD, whose step is ``-lr * gradient``.

    The path integral follows the whole loss, penalty included, so no importance is negative.
    """

    def __init__(self, strength, damping=0.1):
        super().__init__()
        self.strength, self.damping = strength, damping
        self.importances, self.anchors, self.path = {}, {}, {}

    def before_training_exp(self, strategy, **kwargs):
        self.anchors = {n: w.detach().clone() for n, w in strategy.model.named_parameters()}
        self.path = {name: torch.zeros_like(weight) for name, weight in self.anchors.items()}

    def after_backward(self, strategy, **kwargs):
        pull(strategy.model, self.importances, self.anchors, self.strength)
        lr = strategy.optimizer.param_groups[0]["lr"]
        for name, weight in strategy.model.named_parameters():
            if weight.grad is not None:
                self.path[name].addcmul_(weight.grad, weight.grad, value=lr)

    def after_training_exp(self, strategy, **kwargs):
        for name, weight in strategy.model.named_parameters():
            moved = (weight.detach() - self.anchors[name]).square()
            gain = self.path[name] / (moved + self.damping)
            self.importances[name] = self.importances.get(name, 0) + gain


class VAE(nn.Module):
    """The paper's generator, with two hidden layers of 500 each way."""

    def __init__(self, width=500, latent=100):
        super().__init__()
        self.latent = latent
        self.encoder = self._mlp(784, width, 2 * latent)
        self.decoder = self._mlp(latent, width, 784)

    @staticmethod
    def _mlp(n_in, width, n_out):
        hidden = [nn.Linear(n_in, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(width, n_out))

    def loss(self, x):
        x = x.flatten(1)
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        logits = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        error = functional.binary_cross_entropy_with_logits(logits, x, reduction="sum")
        return (error + (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2) / x.numel()

    def sample(self, n):
        return self.decoder(torch.randn(n, self.latent)).sigmoid()


class GenerativeReplay(SupervisedPlugin):
    """Generated inputs, labelled by each old head of the previous model, for a multi-head model.

    Task t weighs its own data by 1/t and the replay by the rest. The labels are the most likely
    class, or with ``distill`` the probabilities at a temperature of 2.
    """

    def __init__(self, distill=False):
        super().__init__()
        self.distill = distill
        self.generator = VAE()
        self.optimizer = torch.optim.Adam(self.generator.parameters(), fused=True)
        self.previous = None

    def before_backward(self, strategy, **kwargs):
        generator_loss = self.generator.loss(strategy.mb_x)
        if self.previous is not None:
            with torch.no_grad():
                x = self.previous[0].sample(len(strategy.mb_x))
                targets = self.previous[1](x, None)
            outputs = strategy.model(x, None)
            replay = sum(self._loss(outputs[t], targets[t]) for t in targets) / len(targets)
            share = 1 / (len(targets) + 1)
            strategy.loss = share * strategy.loss + (1 - share) * replay
            generator_loss = share * generator_loss + (1 - share) * self.generator.loss(x)
        self.optimizer.zero_grad()
        generator_loss.backward()
        self.optimizer.step()

    def after_training_exp(self, strategy, **kwargs):
        self.previous = copy.deepcopy((self.generator, strategy.model))

    def _loss(self, logits, target):
        if self.distill:
            return 4 * functional.cross_entropy(logits / 2, (target / 2).softmax(dim=1))
        return functional.cross_entropy(logits, target.argmax(dim=1))
