"""Time GLN with 100 classes in the CPU kernels, in PyTorch on a GPU, and in the Triton kernels.

    python benchmarks/gpu.py

The target is for Triton to learn 20 times as fast as the CPU kernels do on two threads. The data is
synthetic, of MNIST's width, and starts on the GPU as it would in a training loop. The first batch
compiles the kernels and allocates most rows, and is not timed.
"""

import argparse
import time
from importlib.util import find_spec

import torch

from avalanche_gln.models import GatedLinearNetwork, HalfspaceGating

TARGET, THREADS = 20, 2
PATHS = {"compiled": "CPU kernels", "torch": "PyTorch", "triton": "Triton"}


def clusters(n_samples, width, n_classes, device):
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(n_classes, (n_samples,), generator=generator)
    centres = torch.randn(n_classes, width, generator=generator)
    x = 0.2 * centres[y] + 0.3 * torch.randn(n_samples, width, generator=generator)
    return x.to(device), y.to(device)


def timed(function, batches):
    """The seconds a sample after the first batch, and the last batch's result."""
    function(*batches[0])
    started = time.perf_counter()
    for batch in batches[1:]:
        result = function(*batch).cpu()  # This waits for the device.
    return (time.perf_counter() - started) / sum(len(batch[0]) for batch in batches[1:]), result


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--batch", type=int, default=1024, help="samples in a batch")
    parser.add_argument("--batches", type=int, default=8, help="batches to time")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    args = parser.parse_args()
    if min(args.batch, args.batches) < 1:
        parser.error("--batch and --batches must be 1 or more")
    on_gpu = torch.cuda.is_available()
    if not (on_gpu or args.tiny):
        parser.error("there is no CUDA device; TRITON_INTERPRET=1 with --tiny runs without one")

    n_classes, width, layers, size, count = 100, 784, (100, 25, 1), args.batch, args.batches
    if args.tiny:
        n_classes, width, layers, size, count = 2, 8, (2, 1), 3, 1
    device = "cuda" if on_gpu else "cpu"
    torch.set_num_threads(THREADS)
    x, y = clusters(size * (count + 1), width, n_classes, device)
    batches = list(zip(x.split(size), y.split(size), strict=True))

    print(f"{torch.cuda.get_device_name() if on_gpu else 'No GPU'}, {THREADS} threads.\n")
    print("| Path | Learn, µs | Speed-up | Predict, µs | Speed-up | Same answers as the CPU |")
    print("| --- | --- | --- | --- | --- | --- |")
    results = {}
    for backend, name in PATHS.items():
        if backend == "triton" and args.tiny and not find_spec("triton"):
            continue
        options = {"layers": layers, "seed": 0, "max_memory": "8GiB", "backend": backend}
        network = GatedLinearNetwork(HalfspaceGating(6), n_classes, **options).to(device)
        learning, _ = timed(network.learn, batches)
        predicting, logits = timed(network, [batch[:1] for batch in batches])
        results[backend] = learning, predicting, logits.argmax(dim=1)
        cpu_learning, cpu_predicting, answers = results["compiled"]
        print(
            f"| {name} | {learning * 1e6:.1f} | {cpu_learning / learning:.1f} "
            f"| {predicting * 1e6:.1f} | {cpu_predicting / predicting:.1f} "
            f"| {(logits.argmax(dim=1) == answers).float().mean():.1%} |"
        )
    if not args.tiny:
        gain = results["compiled"][0] / results["triton"][0]
        verdict = "meets" if gain >= TARGET else "misses"
        print(f"\nTriton learns {gain:.1f} times as fast, which {verdict} the target of {TARGET}.")


if __name__ == "__main__":
    main()
