"""Time the gated networks on MNIST. Run it with nothing else on the machine.

    python benchmarks/speed.py [learn] [online] [outlier] [load] [tasks] [split]

A cost is seconds per sample times the FLOP/s of a float32 1024×784×7560 torch.mm, timed in the same
run on the same threads, so that it carries over between machines. Compilation is not timed.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import torch
from torchvision.datasets import MNIST

from avalanche_gln.models import (
    AdaptiveGating,
    GatedLinearNetwork,
    GrowingGating,
    HalfspaceGating,
    PrototypeGating,
)
from avalanche_gln.streams._root import data_root

BATCH = 1024
#: Each model, the samples that it is timed on, and its target cost in MFLOP.
MODELS = {
    "GLN": (HalfspaceGating(6), 60_000, 18),
    "ProtoGLN": (PrototypeGating(64), 12_288, 170),
    "GrowPGLN": (GrowingGating(10.16), 60_000, 9),
}


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def in_batches(function, size, *tensors):
    for batch in zip(*(tensor.split(size) for tensor in tensors), strict=True):
        function(*batch)


def machine_flops():
    a, b, out = torch.randn(1024, 784), torch.randn(784, 7560), torch.empty(1024, 7560)
    # The best time, into memory that is ready: the highest rate, and so the strictest costs.
    return 2 * a.numel() * 7560 / min(seconds(lambda: torch.mm(a, b, out=out)) for _ in range(10))


def compile_kernels(x, y):
    for gating in (HalfspaceGating(), PrototypeGating(), GrowingGating()):
        network = GatedLinearNetwork(gating, layers=(2, 1), max_memory="16MiB", seed=0)
        network.learn(x[:512], y[:512])
        network(x[:64])
        network(x[:1])


def learn(x, y):
    """Learning and prediction, in large batches and one sample at a time, in µs a sample."""
    flops = machine_flops()
    print(f"torch.mm: {flops / 1e9:.0f} GFLOP/s\n")
    print("| Model | Learn | Cost | Target | Trained: learn | Batch 1 | Predict | Batch 1 |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    for name, (gating, n, target) in MODELS.items():
        n = min(n, len(x))
        network = GatedLinearNetwork(gating, n_classes=10, seed=0)
        learning = seconds(in_batches, network.learn, BATCH, x[:n], y[:n]) / n
        # The four take turns on the trained network, with shifted images that it has not seen.
        rounds, few = [], max(n // 200, 1)
        for rows in torch.randperm(len(x)).chunk(5):
            many, one = ((x[r].roll(1, 1), y[r]) for r in (rows[:BATCH], rows[-few:]))
            calls = [(network.learn, BATCH, *many), (network.learn, 1, *one)]
            calls += [(network, BATCH, many[0]), (network, 1, one[0])]
            rounds.append([seconds(in_batches, *call) / len(call[2]) for call in calls])
        a, b, c, d = 1e6 * torch.tensor(rounds).median(dim=0).values
        print(
            f"| {name} | {learning * 1e6:.0f} | {learning * flops / 1e6:.1f} | {target} "
            f"| {a:.0f} | {b:.0f} ({b / a:.1f} ×) | {c:.0f} | {d:.0f} ({d / c:.1f} ×) |"
        )


def online(x, y):
    """An Avalanche online stream of 10 samples a piece, beside the network alone."""
    from avalanche.benchmarks.scenarios.online import split_online_stream

    from avalanche_gln.strategies import GLNStrategy
    from avalanche_gln.streams import from_tensors

    n = len(x) // 30
    first, second, third = zip(
        x[: 7 * n].split([5 * n, n, n]), y[: 7 * n].split([5 * n, n, n]), strict=True
    )
    for name in ("GLN", "GrowPGLN"):
        network = GatedLinearNetwork(MODELS[name][0], n_classes=10, seed=0)
        network.learn(*first)
        pieces = split_online_stream(from_tensors([second], [second]).train_stream, 10, seed=0)
        through = seconds(GLNStrategy(model=network, evaluator=None).train, pieces, []) / n
        alone = seconds(in_batches, network.learn, 10, *third) / n
        print(f"{name}: {through * 1e6:.0f} µs a sample, of which the network {alone * 1e6:.0f}.")


def outlier(x, y):
    """How much slower predictions get once one pixel of one sample was -9999."""
    x, y, spoilt = x[:4000], y[:4000], x[:4000].clone()
    spoilt[100, 400] = -9999
    for gating in (GrowingGating(6.0), AdaptiveGating()):
        networks = [GatedLinearNetwork(gating, n_classes=2, seed=0) for _ in range(2)]
        for network, data in zip(networks, (x, spoilt), strict=True):
            network.learn(data, y % 2)
        rounds = [[seconds(network, x[-500:].flip(1)) for network in networks] for _ in range(3)]
        clean, slowed = torch.tensor(rounds).amin(dim=0)
        print(f"{gating}: {slowed / clean:.2f} times.")


def load(x, y):
    """The peak of memory while a saved network loads."""
    for gating in (HalfspaceGating(5), PrototypeGating(32), GrowingGating(8.0), AdaptiveGating()):
        network = GatedLinearNetwork(gating, n_classes=10, seed=0)
        network.learn(x[:3000], y[:3000])
        with tempfile.TemporaryDirectory() as folder:
            network.save(path := f"{folder}/network.pt")
            peak = peak_bytes(GatedLinearNetwork.load, path)
        print(f"{gating}: {peak / network.nbytes:.2f} times its {network.nbytes / 2**20:.0f} MiB.")


def peak_bytes(function, *arguments):
    """How far the process's memory rises during a call."""
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(function, *arguments)
        while not wait([call], 0.001).done:
            peak = max(peak, process.memory_info().rss)
        call.result()
    return peak - before


def tasks(x, y):
    """How time and memory grow over 80 permutations of 512 samples."""
    print("| Model | Tasks | µs a sample, last 8 tasks | Model, MB | Process growth, MB |")
    print("| --- | --- | --- | --- | --- |")
    size = min(512, len(x) // 81)
    for name in ("GLN", "GrowPGLN"):
        network = GatedLinearNetwork(MODELS[name][0], n_classes=10, seed=0, max_memory="12GiB")
        before, times = psutil.Process().memory_info().rss, []
        for task in range(1, 81):
            order = torch.randperm(784, generator=torch.Generator().manual_seed(task))
            rows = slice(size * task, size * (task + 1))
            times.append(seconds(network.learn, x[rows][:, order], y[rows]) / size)
            if task in (8, 40, 80):
                grown = psutil.Process().memory_info().rss - before
                print(
                    f"| {name} | {task} | {sum(times[-8:]) / 8 * 1e6:.0f} "
                    f"| {network.nbytes / 1e6:.0f} | {grown / 1e6:.0f} |"
                )


def split(x, y):
    """The thesis's Split GrowPGLN run."""
    order = (y // 2).argsort(stable=True)
    x, y = x[order], y[order]
    network = GatedLinearNetwork(GrowingGating(6.0, dropout=0.7), n_classes=2, seed=0)
    elapsed = seconds(in_batches, network.learn, BATCH, x, y % 2)
    print(f"Split GrowPGLN: {elapsed:.1f} s, {network.nbytes / 1e9:.2f} GB.")


def main():
    parts = {part.__name__: part for part in (learn, online, outlier, load, tasks, split)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts), help="by default all")
    parser.add_argument("--root", help="the data folder; by default $AVALANCHE_GLN_DATA")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}, not {', '.join(unknown)}")

    data = MNIST(data_root(args.root, "mnist"))
    x, y = data.data.flatten(1) / 255, data.targets
    if args.tiny:
        x, y = x[:160], y[:160]
    print(f"{torch.get_num_threads()} threads. Compiling: {seconds(compile_kernels, x, y):.1f} s")
    for name in args.parts:
        print(f"\n{parts[name].__doc__}")
        parts[name](x, y)


if __name__ == "__main__":
    main()
