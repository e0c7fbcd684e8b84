import torch
from torch import nn


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 7), nn.Tanh(), nn.Linear(7, 3))


def batches(experience, count=4, size=12):
    generator = torch.Generator().manual_seed(experience)
    for _ in range(count):
        y = torch.arange(size) % 3
        yield 3 * torch.randn(size, 6, generator=generator) + y[:, None] + 0.3 * experience, y


def step(controller, model, optimizer, x, y, name_optimizer=True):
    optimizer.zero_grad()
    controller.watch(model)
    logits = model(x)
    controller.observe(x, y, logits)
    nn.functional.cross_entropy(logits, y).backward()
    controller.before_step(model, optimizer if name_optimizer else None)
    optimizer.step()
    controller.after_step()


def look(controller, model, x, y, **kwargs):
    controller.watch(model)
    controller.observe(x, y, model(x), **kwargs)


def is_clean(model):
    return not any(
        m._forward_hooks or m._forward_pre_hooks or "forward" in vars(m) for m in model.modules()
    )


def tensors_in(value):
    if isinstance(value, dict):
        return [tensor for item in value.values() for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def assert_identical(first, second):
    torch.testing.assert_close(tensors_in(first), tensors_in(second), rtol=0, atol=0)
