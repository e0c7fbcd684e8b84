"""Named backbones, each against a direct call of its library."""

import numpy as np
import pandas as pd
import pytest
import torch
from avalanche.benchmarks import nc_benchmark
from PIL import Image
from torch.utils.data import TensorDataset
from torchvision.transforms import Normalize

from avalanche_gln.streams import from_folder, from_table, split_classes, with_features
from tests.streams.contents import served

TEXTS = ["my card is lost", "null", "where is my new card now", "is my card new"]
LABELS = ["a", "a", "b", "b"]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
PIXELS = np.random.RandomState(0).randint(0, 256, (4, 12, 12, 3), dtype=np.uint8)
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def assert_serves(benchmark, expected):
    for stream in (benchmark.train_stream, benchmark.test_stream):
        torch.testing.assert_close(served(stream)[0], expected, atol=1e-4, rtol=1e-4)


def test_the_real_minilm(monkeypatch):
    library = pytest.importorskip("sentence_transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = library.SentenceTransformer(name, device="cpu")
    expected = torch.from_numpy(model.encode(TEXTS))
    benchmark = from_table(FRAME, test=FRAME, features=name)
    assert_serves(benchmark, expected)
    assert benchmark.input_kind == "embeddings"
    assert benchmark.backbone_bytes == pytest.approx(4 * 22.7e6, rel=0.01)
    assert_serves(from_table(FRAME, test=FRAME, features=model), expected)

    monkeypatch.setattr(library.SentenceTransformer, "encode", None)
    assert_serves(split_classes(TEXTS, LABELS, (TEXTS, LABELS), features=name), expected)
    with pytest.raises(ValueError, match="reads text, but the data holds images"):
        split_classes(PIXELS, LABELS, features=name)


def test_the_real_resnet18(tmp_path):
    timm = pytest.importorskip("timm")
    name = "timm/resnet18.a1_in1k"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = [Image.fromarray(pixels[..., 0]) for pixels in PIXELS]
    expected = model(torch.stack([prepare(image.convert("RGB")) for image in images]))
    for number, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        image.save(tmp_path / label / f"{number}.png")
    assert_serves(from_folder(tmp_path, tmp_path, features=name), expected)
    assert_serves(with_features(from_folder(tmp_path, tmp_path), "resnet18.a1_in1k"), expected)

    data = TensorDataset(
        torch.from_numpy(PIXELS[:, None, :, :, 0]) / 255, torch.tensor([0, 0, 1, 1])
    )
    data.targets = [0, 0, 1, 1]
    normalised = nc_benchmark(
        data, data, 2, False, shuffle=False, eval_transform=Normalize(0.5, 0.2)
    )
    assert_serves(with_features(normalised, name), expected)


def test_a_transformers_text_model(tmp_path):
    library = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(TEXTS).split()))]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    tokenizer = library.BertTokenizer.from_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    for _ in range(2):  # New weights in the same folder must not get the old embeddings.
        model = library.BertModel(library.BertConfig(vocab_size=len(words), **TINY)).eval()
        model.save_pretrained(tmp_path)
        states = [model(**tokenizer(t, return_tensors="pt")).last_hidden_state for t in TEXTS]
        expected = torch.cat([state.mean(1) for state in states])
        assert_serves(from_table(FRAME, test=FRAME, features=tmp_path), expected)
    ids = tokenizer(TEXTS, padding=True, return_tensors="pt").input_ids
    assert_serves(split_classes(ids, LABELS, (ids, LABELS), features=model), expected)

    mixed = FRAME.assign(other=TEXTS[::-1], size=[0, 2, 1, 1])
    numbers = torch.tensor([[-1], [1], [0], [0]])
    benchmark = from_table(mixed, test=mixed, features=tmp_path)
    assert_serves(benchmark, torch.cat([numbers, expected, expected.flip(0)], 1))


def test_a_transformers_image_model_whose_pooler_was_never_trained(tmp_path):
    library = pytest.importorskip("transformers")
    config = library.ViTConfig(image_size=16, patch_size=8, **TINY)
    model = library.ViTForImageClassification(config).eval()
    prepare = library.ViTImageProcessor(size={"height": 16, "width": 16})
    model.save_pretrained(tmp_path)
    prepare.save_pretrained(tmp_path)
    pixels = prepare([*map(Image.fromarray, PIXELS)], return_tensors="pt")
    expected = model.vit(**pixels).last_hidden_state[:, 0]
    assert_serves(split_classes(PIXELS, LABELS, (PIXELS, LABELS), features=tmp_path), expected)


def test_a_folder_without_a_model_and_data_without_text_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"no config\.json"):
        from_table(FRAME, features=tmp_path)
    with pytest.raises(ValueError, match="nothing to embed"):
        from_table(FRAME.assign(text=1), features=tmp_path)
    with pytest.raises(ValueError, match="Give a module"):
        split_classes(torch.rand(4, 3), LABELS, features=tmp_path)
