"""From a model's name to its files, without loading it."""

import hashlib
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from avalanche_gln.streams._versions import file_version

_SETTINGS = ["*.json", "*.txt", "*.model"]
_EXPORTS = ["onnx/*", "openvino/*", "coreml/*"]


def require(library: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    if find_spec(library) is None:
        extra = library.replace("_", "-")
        raise ImportError(f"This backbone needs {extra}: pip install 'avalanche-gln[{extra}]'.")
    return import_module(library)


def model_folder(name: str) -> Path:
    """``name`` itself if it is a folder, or else the download of the model of that name."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(name)
    if not any((folder / file).is_file() for file in ("config.json", "modules.json")):
        raise ValueError(
            f"{name} holds no config.json, so it is no model of timm, transformers or "
            "sentence-transformers."
        )
    return folder


def folder_fingerprint(folder: Path) -> str:
    """A digest of the files that hold the weights, the vocabulary and the preprocessing."""
    weights = ["*.safetensors"] if any(folder.glob("*.safetensors")) else ["*.bin", "*.pth"]
    digest = hashlib.sha256()
    for path in sorted({path for glob in _SETTINGS + weights for path in folder.rglob(glob)}):
        name = path.relative_to(folder)
        if not any(part.startswith(".") or f"{part}/*" in _EXPORTS for part in name.parts):
            digest.update(name.as_posix().encode() + _file_digest(path, file_version(path)))
    return digest.hexdigest()[:32]


@cache
def _download(name: str) -> Path:
    if find_spec("huggingface_hub") is None:
        raise ImportError(
            f"The backbone {name} needs its library: pip install 'avalanche-gln[timm]', "
            "'avalanche-gln[transformers]' or 'avalanche-gln[sentence-transformers]'."
        )
    from huggingface_hub import snapshot_download, utils

    class LateBar(utils.tqdm):
        """Stays hidden when the files are there already."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "delay": 2})

    repository = name
    if "/" not in name and find_spec("timm") and (timm := require("timm")).is_model(name):
        repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or name
    try:
        for weights in ("*.safetensors", "*pytorch_model*.bin"):
            patterns = [*_SETTINGS, weights]
            folder = Path(
                snapshot_download(
                    repository,
                    allow_patterns=patterns,
                    ignore_patterns=_EXPORTS,
                    tqdm_class=LateBar,
                )
            )
            if any(folder.glob(weights)):
                break
    except (OSError, ValueError) as error:
        raise ValueError(
            f"The backbone {name!r} is not a folder, and could not be fetched from Hugging Face. "
            "Names look like sentence-transformers/all-MiniLM-L6-v2 or timm/resnet18.a1_in1k. "
            f"({str(error).strip().splitlines()[0]})"
        ) from error
    return folder


@cache
def _file_digest(path: Path, version: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
