import shutil
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import ndimage

from avalanche_gln.streams import _omniglot_files, omniglot, read_tensors

ALPHABETS = {"images_background": "Zeta", "images_evaluation": "Alpha"}


def drawing(alphabet, character, drawer):
    image = Image.new("1", (105, 105), 1)
    left = 25 + 2 * character + (alphabet == "Alpha")
    ImageDraw.Draw(image).rectangle([left, 22 + drawer, left + 9, 34 + drawer], fill=0)
    return image


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    root = tmp_path_factory.mktemp("omniglot")
    for part, alphabet in ALPHABETS.items():
        for character in range(11):
            folder = root / part / alphabet / f"character{character + 1:02}"
            folder.mkdir(parents=True)
            for drawer in range(20):
                drawing(alphabet, character, drawer).save(folder / f"0001_{drawer + 1:02}.png")
    return root


def pack(extracted, folder):
    folder.mkdir(exist_ok=True)
    for part in ALPHABETS:
        with zipfile.ZipFile(folder / f"{part}.zip", "w") as archive:
            for path in sorted((extracted / part).rglob("*.png"), reverse=True):
                name = path.relative_to(extracted)
                archive.write(path, name)
                archive.writestr(f"__MACOSX/{name.parent}/._{name.name}", "not an image")


def tensors(stream):
    return [read_tensors(experience.dataset) for experience in stream]


def test_drawings_are_split_inverted_and_shrunk_as_pillow_would(extracted):
    benchmark = omniglot(2, root=extracted, augment=False)
    assert [experience.task_label for experience in benchmark.train_stream] == [0, 1]
    for stream, drawers in (
        (benchmark.train_stream, range(14)),
        (benchmark.test_stream, range(14, 20)),
    ):
        for (x, y), alphabet in zip(tensors(stream), ALPHABETS.values(), strict=True):
            originals = [drawing(alphabet, c, d).convert("L") for c in range(10) for d in drawers]
            small = np.stack([i.resize((28, 28), Image.Resampling.BILINEAR) for i in originals])
            np.testing.assert_allclose(x[:, 0], 1 - small / 255, atol=0.04)
            assert y.tolist() == [c for c in range(10) for _ in drawers]


def test_copies_are_turned_or_moved_within_their_limits(extracted):
    ((x, y),) = tensors(omniglot(1, root=extracted).train_stream)
    assert y.bincount().tolist() == [14 * 21] * 10
    centres = np.array([ndimage.center_of_mass(image[0]) for image in x.numpy()]) - 13.5
    places = (centres @ [1, 1j]).reshape(140, 21)
    turn, move = places[:, 1:11] / places[:, :1], (places[:, 11:] - places[:, :1]) * 105 / 28
    np.testing.assert_allclose(abs(turn), 1, atol=0.03)
    assert abs(np.angle(turn, deg=True)).max() == pytest.approx(20, abs=1)
    assert [abs(move.real).max(), abs(move.imag).max()] == pytest.approx([10, 10], abs=0.3)


def test_the_seed_changes_the_copies_only(extracted):
    first, again, other = (omniglot(1, seed=seed, root=extracted) for seed in (0, 0, 1))
    x, same, different = (tensors(b.train_stream)[0][0] for b in (first, again, other))
    assert torch.equal(x, same)
    assert not torch.equal(x, different)
    assert torch.equal(x[::21], different[::21])
    torch.testing.assert_close(tensors(first.test_stream), tensors(other.test_stream))


def test_validation_holds_out_whole_drawings(extracted):
    plain = tensors(omniglot(1, root=extracted, augment=False).train_stream)[0][0].view(10, 14, -1)
    benchmark = omniglot(1, root=extracted, validation=0.2)
    train, held = (tensors(s)[0][0] for s in (benchmark.train_stream, benchmark.test_stream))
    assert torch.equal(train[::21].view(10, 11, -1), plain[:, :11])
    assert torch.equal(held.view(10, 3, -1), plain[:, 11:])


@pytest.mark.parametrize("source", ["archives", "download"])
def test_every_source_gives_the_same_stream(source, extracted, tmp_path, monkeypatch):
    class Download:
        folder = "omniglot-py"

        def __init__(self, root, background, download):
            pack(extracted, root / self.folder)

    monkeypatch.setattr(_omniglot_files, "Omniglot", Download)
    monkeypatch.setenv("AVALANCHE_GLN_DATA", str(tmp_path))
    if source == "archives":
        pack(extracted, tmp_path / "omniglot-py")
    found = omniglot(2, "class", augment=False, download=source == "download")
    expected = omniglot(2, "class", root=extracted, augment=False)
    torch.testing.assert_close(tensors(found.train_stream), tensors(expected.train_stream))
    assert found.n_classes == 20


def test_missing_or_damaged_data_is_explained(extracted, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"images_background\.zip.*omniglot-py"):
        omniglot(root=tmp_path)
    with pytest.raises(OSError, match="has 2 alphabets, but 3 are needed"):
        omniglot(3, root=extracted, augment=False)
    shutil.copytree(extracted / "images_background", tmp_path / "images_background")
    (tmp_path / "images_background/Zeta/character02/0001_07.png").unlink()
    with pytest.raises(OSError, match="Zeta/character02 has 19 drawings"):
        omniglot(1, root=tmp_path)
    (tmp_path / "images_background.zip").write_bytes(b"PK")
    with pytest.raises(OSError, match=r"images_background\.zip is damaged"):
        omniglot(1, root=tmp_path)


@pytest.mark.parametrize("arguments", [{"n_experiences": 51}, {"seed": -1}, {"scenario": "tasks"}])
def test_senseless_arguments_are_named(arguments, tmp_path):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        omniglot(root=tmp_path, **arguments)


def test_real_omniglot(data_root):
    if not (data_root / "omniglot-py").is_dir():
        pytest.skip("AVALANCHE_GLN_DATA has no omniglot-py folder")
    benchmark = omniglot(root=data_root, augment=False)
    assert benchmark.n_classes_per_exp == [10] * 50
    assert {len(experience.dataset) for experience in benchmark.test_stream} == {60}
    ink = tensors(omniglot(2, root=data_root).train_stream)[1][0].view(140, 21, -1).sum(dim=2)
    assert (ink[:, 1:] / ink[:, :1]).mean() > 0.97  # The copies stay on the image.
