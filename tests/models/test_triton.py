"""The Triton kernels: on a CUDA device if there is one, and otherwise in Triton's interpreter.

The interpreter takes milliseconds for each visit, so the networks are tiny.
"""

import copy
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from avalanche_gln.models import GatedLinearNetwork, HalfspaceGating, MemoryLimitError
from avalanche_gln.models._runtime.sharding import Unsharded
from tests.models import cases
from tests.models.cases import GATINGS, assert_same_state, learn_in_batches
from tests.models.test_reference import CUDA, assert_close, check

triton = pytest.importorskip("triton")

from avalanche_gln.models._backends.fused import kernels, launch, pages  # noqa: E402
from avalanche_gln.models._backends.fused.visits import group_by_region  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXED = ["halfspace", "random prototypes", "data prototypes", "custom"]


def build(name, n_classes=2, backend="triton", **options):
    options = {"layers": (2, 1), "lr": 0.2} | options
    return cases.build(name, n_classes, backend=backend, **options).to(DEVICE)


def blobs(n, **options):
    return cases.blobs(n, n_classes=2, **options)


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_BYTES", 256)


@pytest.fixture(params=["in registers", "in blocks"])
def _either_walk(request, monkeypatch):
    if request.param == "in blocks":  # A row of 48 then takes one block and a half.
        monkeypatch.setattr(launch, "_WIDEST", 16)
        monkeypatch.setattr(launch, "_WALKED", 32)


@pytest.fixture
def launches(monkeypatch):
    """The kernels' names and arguments, as they are launched. They do not run."""
    calls = []

    class Spy:
        def __init__(self, name):
            self.name = name

        def __getitem__(self, grid):
            return lambda **arguments: calls.append((self.name, arguments))

    for name in ("run_layer", "copy_rows"):
        monkeypatch.setattr(kernels, name, Spy(name))
    return calls


@pytest.mark.parametrize("name", FIXED)
def test_fixed_gates_agree_with_the_reference(name):
    check(build(name), *blobs(16), n_test=3)


def test_growth_dropout_late_classes_and_pruning_agree_with_the_reference():
    x, y = blobs(26)
    y = torch.tensor([3, 0])[y]
    network = build("growing", None, layers=(3, 2, 1))
    reference = check(network, x[:20], y[:20], n_test=3)
    regions = network.n_regions
    reference.prune(1)
    assert network.prune(1) == regions - len(reference.visits) > 0
    rows = zip(x[20:].double().numpy(), y[20:].tolist(), strict=True)
    assert_close(network.learn(x[20:], y[20:]), [reference.learn(u, c, u) for u, c in rows])


@pytest.mark.usefixtures("_either_walk")
def test_saturation_and_clipping_agree_with_the_reference():
    x, y = blobs(14, width=40)
    y[6:] = 1 - y[6:]
    weights = {}
    for saturation in ("skip", "recover"):
        network = build("custom", 2, standardize="none", lr=150.0, saturation=saturation)
        check(network, 3 * x, y, n_test=2)
        weights[saturation] = network.state_dict()["class.0.weights.0"]
        assert weights[saturation].abs().max() == 200
    assert not torch.equal(weights["skip"], weights["recover"])


@pytest.mark.usefixtures("_either_walk")
def test_a_new_row_starts_from_zero_whatever_its_memory_held(monkeypatch):
    empty = pages.DevicePages._empty
    monkeypatch.setattr(pages.DevicePages, "_empty", lambda *a: empty(*a).fill_(torch.nan))
    context, y = blobs(12)
    check(build("halfspace", layers=(1,)), blobs(12, seed=1, width=40)[0], y, context, n_test=2)


def test_batch_size_autocast_and_inference_mode_change_no_bit():
    x, y = blobs(9)
    whole, pieces = build("halfspace"), build("halfspace")
    with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16):
        first = pieces.learn(x[:3], y[:3])
    rest = learn_in_batches(pieces, x[3:], y[3:], 2)
    assert torch.equal(whole.learn(x, y), torch.cat([first, *rest]))
    assert_same_state(whole, pieces)


@pytest.mark.parametrize("name", ["halfspace", "growing"])
def test_a_model_moves_through_every_backend(name):
    x, y = blobs(20)
    network, plain = build(name, backend="compiled"), build(name, backend="compiled")
    route = ["compiled", "triton", "torch", "triton", "auto"]
    for backend, rows, labels in zip(route, x.split(4), y.split(4), strict=True):
        network.backend = backend
        torch.testing.assert_close(network.learn(rows, labels), plain.learn(rows, labels))
        assert network.config["backend"] == backend
    assert (network.n_regions, network.n_samples_seen) == (plain.n_regions, 20)


def test_the_memory_limit_stops_it_where_it_stops_pytorch():
    x, y = blobs(12)
    roomy = build("halfspace", backend="torch")
    roomy.learn(x[:4], y[:4])
    networks = [build("halfspace", backend=b, max_memory=roomy.nbytes) for b in ("torch", "triton")]
    for network in networks:
        with pytest.raises(MemoryLimitError):
            network.learn(x, y)
    assert networks[0].nbytes == networks[1].nbytes
    torch.testing.assert_close(networks[1].state_dict(), networks[0].state_dict())


def test_a_rank_without_a_class_adds_nothing(monkeypatch):
    monkeypatch.setattr(Unsharded, "owns", lambda self, label: False)
    for name in GATINGS:
        network = build(name)
        assert not network.learn(*blobs(5)).any()
        assert not network(blobs(5)[0]).any()


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), capacity=st.integers(1, 9), n_samples=st.integers(1, 12))
def test_each_group_is_one_regions_samples_in_order(seed, capacity, n_samples):
    routes = np.random.default_rng(seed).integers(-1, capacity, (4, n_samples), np.int32)
    visits = group_by_region(torch.tensor(routes, device=DEVICE), capacity)
    for own, order, bounds, regions, counts in zip(
        routes, *(v.tolist() for v in visits), strict=True
    ):
        found = [(regions[g], order[bounds[g] : bounds[g + 1]]) for g, n in enumerate(counts) if n]
        assert found == [(r, np.flatnonzero(own == r).tolist()) for r in sorted(set(own) - {-1})]


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(str(func))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", FIXED)
def test_the_work_of_the_host_does_not_depend_on_the_routes(name, launches, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_BYTES", 2**16)
    x, y = blobs(200)
    network = build(name, layers=(4, 2, 1), standardize="none")
    network.learn(x[:2], y[:2])
    downloads, numpy = [], torch.Tensor.numpy
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda t, **kwargs: downloads.append(t.shape) or numpy(t, **kwargs)
    )
    work = []
    for batch in (x, x[:1].repeat(200, 1)):  # Spread out, and all in one region of each neuron.
        launches.clear()
        with Operations() as operations:
            network.learn(batch, y)
        assert len(launches) == 3
        work.append(operations.names)
    assert work[0] == work[1]
    # The samples and the labels on their way in; the counts of new rows and the logits.
    assert set(downloads) == {x.shape, y.shape, (2, 7), (200, 2)}


COMPILE = """
import json, runpy, sys
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

kernels = runpy.run_path(sys.argv[1])
for name, types, constants, n_warps in json.load(sys.stdin):
    kernel = kernels[name]
    signature = {argument: types.get(argument, "constexpr") for argument in kernel.arg_names}
    pointers = [i for i, kind in enumerate(signature.values()) if kind.startswith("*")]
    aligned = {(i,): [["tt.divisibility", 16]] for i in pointers}
    for architecture in (80, 90):
        source = ASTSource(kernel, signature, constants, aligned)
        built = triton.compile(source, GPUTarget("cuda", architecture, 32), {"num_warps": n_warps})
        assert built.asm["cubin"] and f"sm_{architecture}" in built.asm["ptx"]
        # Rows move four numbers at a time.
        assert "ld.global.v4" in built.asm["ptx"]
        assert "st.global.v4" in built.asm["ptx"] or constants.get("LEARN") is False
        print(name, architecture)
"""


def test_every_kernel_compiles_for_ampere_and_hopper(launches, tmp_path):
    for width, saturation in ((784, "skip"), (9000, "recover")):
        x, y = blobs(2, width=width)
        network = build("custom", layers=(1,), saturation=saturation)
        network.learn(x, y)
        network(x)
    rows = pages.DevicePages(800, torch.device(DEVICE))
    rows.write(np.arange(1), rows.read(np.arange(1)))
    variants = {}
    for name, arguments in launches:
        n_warps = arguments.pop("num_warps")
        constants = {key: value for key, value in arguments.items() if key.isupper()}
        mangle = triton.runtime.jit.mangle_type
        types = {key: mangle(value) for key, value in arguments.items() if key.islower()}
        variants[name, *constants.values()] = name, types, constants, n_warps
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", COMPILE, kernels.__file__],
        input=json.dumps(list(variants.values())),
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 2 * len(variants) == 12


@CUDA
@pytest.mark.parametrize("name", GATINGS)
@pytest.mark.parametrize("width", [5, 784, 3000, 9000])
def test_on_cuda_wide_rows_agree_with_the_reference(name, width):
    context, y = cases.blobs(75)
    x = cases.blobs(75, seed=1, width=width)[0] / width**0.5
    check(build(name, 3, layers=(7, 3, 1)), x, y, context)


@CUDA
def test_on_cuda_a_full_size_network_is_repeatable_and_agrees_with_the_cpu(monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_BYTES", 2**22)
    x, y = cases.blobs(3000, width=784, n_classes=10)
    plain = GatedLinearNetwork(HalfspaceGating(), 10, seed=0)
    network = copy.deepcopy(plain).cuda()
    network.backend = "triton"
    twin = copy.deepcopy(network)
    logits = network.learn(x.cuda(), y.cuda())
    assert torch.equal(logits, twin.learn(x, y))
    # A logit within rounding of saturation may be skipped on one side only.
    assert (logits.cpu() - plain.learn(x, y)).abs().median() < 1e-3
    assert (network(x).argmax(1).cpu() == plain(x).argmax(1)).float().mean() > 0.99
