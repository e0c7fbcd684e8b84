"""Training one gated network on several devices, each of which holds some of its classes."""

from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.trainer.states import TrainerFn

from avalanche_gln.lightning._packages import NamesItsPackage
from avalanche_gln.models import GatedLinearNetwork


class ClassParallelStrategy(NamesItsPackage, DDPStrategy):
    """Shares out the per-class networks of a :class:`GLNModule` over the trainer's processes.

    Every process reads every batch and learns its own classes, so the result is that of one
    device. Checkpoints hold the whole network and load on any number of devices.

    Args:
        **kwargs: those of Lightning's ``DDPStrategy``, such as ``timeout``.
    """

    def __init__(self, **kwargs: Any) -> None:
        if kwargs.get("start_method", "popen") != "popen":
            raise ValueError(
                "ClassParallelStrategy cannot spawn or fork: Lightning would hand back only the "
                "first process's classes. Run it from a script, or with torchrun."
            )
        super().__init__(**kwargs)
        self._shared_out: GatedLinearNetwork | None = None

    def setup(self, trainer: Trainer) -> None:
        """Take this process's share, where DDP would copy the first process's state to all."""
        assert self.accelerator is not None
        network = self._network()
        self.accelerator.setup(trainer)
        if network is not self._shared_out:
            network.distribute()
            self._shared_out = network
        # Every process needs every sample, in the order that one device would have seen.
        trainer._accelerator_connector.use_distributed_sampler = False
        # As an array: under PyTorch 2.16, the unpickler that Avalanche installs fails on tensors.
        torch.set_rng_state(torch.from_numpy(self.broadcast(torch.get_rng_state().numpy())))
        self.model_to_device()
        if trainer.state.fn == TrainerFn.FITTING:
            self.setup_optimizers(trainer)
        self.setup_precision_plugin()

    def lightning_module_state_dict(self) -> dict[str, Any]:
        """The whole network's state on the first process, which is the one that writes it."""
        state = super().lightning_module_state_dict()
        state = {key: value for key, value in state.items() if not key.startswith("network.")}
        whole = self._network().gather_state_dict() or {}
        return state | {f"network.{key}": value for key, value in whole.items()}

    def _network(self) -> GatedLinearNetwork:
        network = getattr(self.lightning_module, "network", None)
        if not isinstance(network, GatedLinearNetwork):
            given = type(self.lightning_module if network is None else network).__name__
            raise TypeError(
                f"ClassParallelStrategy needs a GLNModule with a GatedLinearNetwork, not {given}."
            )
        return network
