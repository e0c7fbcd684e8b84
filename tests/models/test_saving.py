import os
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

from avalanche_gln.models import GatedLinearNetwork, OnlineClassifier, PrototypeGating
from tests.models.cases import EVERY_GATING, SignGating, assert_same_state, blobs, build, trained

FIXTURES = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("n_samples", [0, 120])
@pytest.mark.parametrize("name", EVERY_GATING)
def test_a_loaded_network_goes_on_as_the_saved_one(name, n_samples, tmp_path):
    options = {"standardize": "offline", "statistics_from": blobs()[0], "saturation": "recover"}
    network = trained(name, n_samples, n_classes=None, **options)
    network.save(tmp_path / "net.pt")
    assert torch.load(tmp_path / "net.pt", weights_only=True)["version"] == 2
    gating = SignGating() if name == "custom" else None
    loaded = GatedLinearNetwork.load(str(tmp_path / "net.pt"), gating=gating)
    x, y = blobs(seed=1, n_classes=5)
    assert torch.equal(loaded.learn(x, y), network.learn(x, y))
    assert_same_state(loaded, network)


@pytest.mark.parametrize("name", ["halfspace", "random", "data", "growing", "adaptive"])
def test_files_of_version_1_always_load(name):
    """Never regenerate these files: they stand for what users have stored."""
    recorded = torch.load(FIXTURES / "expected.pt", weights_only=True)
    network = GatedLinearNetwork.load(FIXTURES / f"{name}.pt")
    assert network.n_samples_seen == 60
    torch.testing.assert_close(network(recorded["x"]), recorded[f"{name} before"])
    network.learn(recorded["x"], recorded["y"])
    if name != "adaptive":  # That one learns on by today's method.
        torch.testing.assert_close(network(recorded["x"]), recorded[f"{name} after"])
    else:
        assert (network(recorded["x"]).argmax(1) == recorded["y"]).float().mean() > 0.85


@pytest.mark.parametrize("name", ["adaptive", "fading", "random features"])
def test_files_of_version_2_always_load(name):
    """Never regenerate these files either."""
    folder = FIXTURES.with_name("format-2")
    recorded = torch.load(folder / "expected.pt", weights_only=True)
    model = OnlineClassifier.load(folder / f"{name.replace(' ', '-')}.pt")
    torch.testing.assert_close(model(recorded["x"]), recorded[name], atol=1e-2, rtol=1e-3)
    model.learn(recorded["x"], recorded["y"])
    assert (model(recorded["x"]).argmax(1) == recorded["y"]).float().mean() > 0.9


def test_code_is_asked_for_by_name(tmp_path):
    network = trained("halfspace", features=nn.Linear(21, 8))
    network.save(tmp_path / "net.pt")
    with pytest.raises(ValueError, match="with features="):
        GatedLinearNetwork.load(tmp_path / "net.pt")
    assert_same_state(GatedLinearNetwork.load(tmp_path / "net.pt", nn.Linear(21, 8)), network)
    trained("custom").save(tmp_path / "net.pt")
    with pytest.raises(ValueError, match="gating=SignGating"):
        GatedLinearNetwork.load(tmp_path / "net.pt")


def test_files_that_cannot_be_read(tmp_path):
    path = tmp_path / "net.pt"
    network = trained("growing")
    network.save(path)
    whole, content = path.read_bytes(), torch.load(path)
    inside = whole.index(content["state"]["prototypes"].numpy().tobytes())

    def write_zip():
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("notes.txt", "text")

    for spoil, cause in [
        (lambda: path.write_bytes(b""), "truncated"),
        (lambda: path.write_bytes(whole[: len(whole) // 2]), "truncated"),
        (lambda: path.write_bytes(whole[:inside] + b"flip" + whole[inside + 4 :]), "checksum"),
        (lambda: path.write_text("a,b\n1,2\n"), "not written by"),
        (write_zip, "not written by"),
        (lambda: torch.save(network.state_dict(), path), "not written by"),
        (lambda: torch.save(nn.Linear(1, 1), path), "not written by"),
        (lambda: torch.save(content | {"version": 3}, path), "version 3.*Upgrade"),
    ]:
        spoil()
        with pytest.raises(ValueError, match=cause):
            GatedLinearNetwork.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_full_disk_leaves_the_previous_file(tmp_path):
    import resource

    path, small, large = tmp_path / "net.pt", trained("growing", 5), trained("growing", 400)
    small.save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == ["net.pt"]
    assert_same_state(GatedLinearNetwork.load(path), small)


@pytest.mark.parametrize("name", EVERY_GATING)
def test_a_state_with_any_entry_missing_or_cut_short_is_refused(name):
    state, network = trained(name).state_dict(), trained(name, 10)
    before = network.state_dict()
    for key, value in state.items():
        spoiled = [{k: v for k, v in state.items() if k != key}]
        if value.ndim and len(value) > 1:
            spoiled.append(state | {key: value[:-1]})
        for faulty in spoiled:
            with pytest.raises((ValueError, RuntimeError), match=r"does not fit|Missing key"):
                network.load_state_dict(faulty)
            assert_same_state(network, before)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (build("growing"), "gating 'halfspace', not 'growing'"),
        (build("halfspace", layers=(5, 1)), "layers"),
        (build("halfspace", standardize="none"), "standardize"),
        (build("halfspace", n_classes=2), "n_classes=2"),
    ],
)
def test_the_state_of_another_kind_of_network_is_refused(network, cause):
    with pytest.raises(ValueError, match=cause):
        network.load_state_dict(trained("halfspace").state_dict())


def test_prototypes_pass_through_the_saved_backbone(tmp_path):
    x, y = blobs(n_classes=5)
    network = build("data prototypes", None, features=nn.Linear(21, 8))
    network.learn(x[y < 2], y[y < 2])
    network.save(tmp_path / "net.pt")
    loaded = GatedLinearNetwork.load(tmp_path / "net.pt", nn.Linear(21, 8))
    assert torch.equal(loaded.learn(x, y), network.learn(x, y))


def test_a_state_with_another_backbone_changes_nothing():
    network = trained("halfspace", features=nn.Linear(21, 9))
    before = network.state_dict()
    with pytest.raises(ValueError, match="features differ"):
        network.load_state_dict(trained("halfspace", features=nn.Linear(21, 8)).state_dict())
    assert_same_state(network, before)


def test_a_file_holds_only_the_samples_given_and_stays_private(tmp_path):
    path, everything = tmp_path / "net.pt", blobs(20_000)[0]
    path.touch(0o600)
    GatedLinearNetwork(PrototypeGating(4, everything[:10])).save(path)
    assert path.stat().st_size < 10_000
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


def test_no_flipped_bit_in_the_archives_index_loads_as_another_model(tmp_path):
    path, network = tmp_path / "net.pt", trained("halfspace", n_classes=None, layers=(1,))
    network.save(path)
    whole = path.read_bytes()
    entry, refused = whole.rindex(b"PK\x01\x02", 0, whole.rindex(b"data/9")), 0
    for bit in range(8 * 60):
        damaged = bytearray(whole)
        damaged[entry + bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert_same_state(GatedLinearNetwork.load(path), network)
        except ValueError:
            refused += 1
    assert refused > 100
