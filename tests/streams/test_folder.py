import numpy as np
import pytest
import torch
from PIL import Image

from avalanche_gln.streams import from_folder, from_path, split_classes, with_features
from tests.streams.contents import assert_same, served

PIXELS = np.random.RandomState(0).randint(0, 256, (10, 6, 4, 3), dtype=np.uint8)


def save(folder, images, names=("bus", "train")):
    for number, image in enumerate(images):
        (folder / names[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / names[number % 2] / f"{number}.PNG")
    return folder


def test_images_by_class_among_other_files(tmp_path):
    save(tmp_path, PIXELS)
    save(tmp_path / "bus", PIXELS[:2], (".thumbnails", ".checkpoints"))
    for name in ("README.md", "bus/Thumbs.db", "bus/._0.PNG"):
        (tmp_path / name).write_text("no image")
    benchmark = from_path(tmp_path, test=tmp_path)
    assert (benchmark.class_names, benchmark.input_kind) == (["bus", "train"], "pixels")
    expected = np.r_[PIXELS[::2], PIXELS[1::2]].transpose(0, 3, 1, 2) / 255
    np.testing.assert_allclose(served(benchmark.train_stream)[0], expected, atol=1e-7)


def test_train_and_test_folders(tmp_path):
    save(tmp_path / "train", PIXELS[:6])
    save(tmp_path / "test", PIXELS[6:])
    labels = ["bus", "train"] * 5
    expected = split_classes(PIXELS[:6], labels[:6], (PIXELS[6:], labels[6:]))
    assert_same(from_folder(tmp_path), expected)


def test_rotated_grey_transparent_and_deep_images_look_as_in_a_viewer(tmp_path):
    save(tmp_path, PIXELS[:8])
    exif = Image.Exif()
    exif[274] = 6
    grey = PIXELS[0, :, :, 0]
    Image.fromarray(np.rot90(PIXELS[0])).save(tmp_path / "bus/0.PNG", exif=exif)
    Image.fromarray(grey).save(tmp_path / "bus/2.PNG")
    Image.new("RGBA", (4, 6), (9, 9, 9, 0)).save(tmp_path / "bus/4.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "bus/6.PNG")
    x, _ = served(from_folder(tmp_path, tmp_path).train_stream[:1])
    spread = np.dstack([grey] * 3)
    expected = np.stack([PIXELS[0], spread, np.full_like(spread, 255), spread])
    np.testing.assert_allclose(x.permute(0, 2, 3, 1) * 255, expected, atol=1e-4)


def test_sizes_and_channels(tmp_path):
    assert from_folder(save(tmp_path, PIXELS[..., 0])).input_shape == (1, 6, 4)
    assert from_folder(save(tmp_path, [PIXELS[0, :3]])).input_shape == (3, 64, 64)
    assert from_folder(tmp_path, image_size=5).input_shape == (3, 5, 5)
    with pytest.raises(ValueError, match="limit is 4 GiB"):
        from_folder(tmp_path, image_size=20_000)


def test_a_module_gets_the_pixels(tmp_path):
    module = torch.nn.Conv2d(3, 2, 3)
    for size in (None, 5):
        pixels = from_folder(save(tmp_path, PIXELS), image_size=size)
        embedded = from_folder(tmp_path, features=module, image_size=size)
        assert_same(embedded, with_features(pixels, module))


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(ValueError, match="a folder for each class"):
        from_folder(tmp_path)
    (save(tmp_path, PIXELS) / "bus/broken.jpg").write_text("no image")
    with pytest.raises(ValueError, match=r"broken\.jpg cannot be read"):
        from_folder(tmp_path)
