"""The one place where the backend is chosen."""

import torch

from avalanche_gln.models._backends.base import Backend
from avalanche_gln.models._backends.compiled import CompiledBackend
from avalanche_gln.models._backends.pytorch import TorchBackend
from avalanche_gln.models._data.devices import CPU

BACKENDS = ("auto", "compiled", "torch", "triton")
#: The backends that follow the network to its device. ``"auto"`` may stand for one of them only
#: once that has been measured there as the fastest.
ON_DEVICE = ("torch", "triton")


def choose_backend(name: str, device: torch.device) -> Backend:
    """The backend that the ``backend`` argument means for a network on ``device``."""
    if name not in ON_DEVICE:
        return CompiledBackend()
    if name == "torch":
        return TorchBackend(device)
    if obstacle := _obstacle_to_triton(device):
        # Files load onto the CPU, and Lightning moves a model there after fitting it. So the
        # network has to hold its state anywhere, and refuses only to run.
        parked = TorchBackend(CPU)
        parked.refusal = f"backend='triton' {obstacle}. Or set network.backend = 'auto'."
        return parked
    from avalanche_gln.models._backends.fused.backend import TritonBackend

    return TritonBackend(device)


def _obstacle_to_triton(device: torch.device) -> str | None:
    try:
        from triton import knobs
    except ImportError as error:
        return f"needs Triton ({error}): pip install 'avalanche-gln[triton]'"
    if knobs.runtime.interpret and device.type != "cpu":
        return f"cannot be interpreted on {device}: unset TRITON_INTERPRET"
    if not knobs.runtime.interpret and device.type != "cuda":
        return (
            f"needs a CUDA device, but the network is on {device}: move it with .to('cuda'). To "
            "debug the kernels on the CPU, start Python with TRITON_INTERPRET=1"
        )
    return None
