"""How each library's models turn a batch into vectors, with their own preprocessing."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from avalanche_gln.streams._embedding.hub import require


class Encoder:
    """Calls a module on the batch as it is."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self.model = model
        self.device = device

    @property
    def n_bytes(self) -> int:
        """The size of the parameters and buffers."""
        return sum(t.nbytes for t in (*self.model.parameters(), *self.model.buffers()))

    def __call__(self, batch: Any) -> Tensor:
        if isinstance(batch, Tensor):
            batch = batch.to(self.device)
            weights = (p for p in self.model.parameters() if p.is_floating_point())
            if batch.is_floating_point():
                batch = batch.to(next(weights, batch).dtype)
            elif hasattr(self.model, "config") and hasattr(self.model, "get_input_embeddings"):
                padding = self.model.config.pad_token_id
                mask = torch.ones_like(batch) if padding is None else (batch != padding).long()
                return _mean(self.model(batch, attention_mask=mask).last_hidden_state, mask)
        output = self.model(batch)
        if isinstance(output, Mapping) and "last_hidden_state" in output:
            return _pooled(output)
        if not isinstance(output, Tensor):
            raise ValueError(
                f"The backbone must return a tensor [batch, features], not {type(output).__name__}."
                " Wrap it in a module that picks the features, or give the model's name."
            )
        return output


class SentenceEncoder(Encoder):
    """A model of sentence-transformers, with the pooling that it was trained with."""

    def __call__(self, batch: list[str]) -> Tensor:
        return self.model.encode(
            batch, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
        )


class _TimmEncoder(Encoder):
    """The pooled features that the classifier would get."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        timm = require("timm")
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        super().__init__(model.eval().to(device, memory_format=torch.channels_last), device)
        self._prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def __call__(self, batch: list[Image.Image]) -> Tensor:
        pixels = torch.stack([self._prepare(image) for image in batch])
        return self.model(pixels.to(self.device, memory_format=torch.channels_last))


class _TextEncoder(Encoder):
    """The mean of a transformers model's last hidden state, over the tokens of the text."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        library = require("transformers")
        model = library.AutoModel.from_pretrained(folder, dtype=torch.float32)
        if model.config.is_encoder_decoder and "bart" not in model.config.model_type:
            model = model.get_encoder()  # Only BART feeds its decoder by itself.
        super().__init__(model.eval().to(device), device)
        self._tokenizer = library.AutoTokenizer.from_pretrained(folder, padding_side="right")
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        positions = getattr(model.config, "max_position_embeddings", None) or 512
        # RoBERTa spends two of its positions on padding.
        reserved = 2 if "roberta" in model.config.model_type else 0
        self._longest = min(self._tokenizer.model_max_length, positions - reserved)

    def __call__(self, batch: list[str]) -> Tensor:
        # Some tokenizers give an empty text no token at all.
        texts = [text or " " for text in batch]
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=self._longest, return_tensors="pt"
        ).to(self.device)
        if hasattr(self.model, "get_text_features"):
            return _pooled(self.model.get_text_features(**tokens))
        return _mean(self.model(**tokens).last_hidden_state, tokens["attention_mask"])


class _ImageEncoder(Encoder):
    """A transformers model's pooled output, or its first token if it has no trained pooler."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        library = require("transformers")
        model, report = library.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        if any(key.startswith("pooler.") for key in report["missing_keys"]):
            model.pooler = None  # Its weights would be random.
        super().__init__(model.eval().to(device), device)
        self._prepare = library.AutoImageProcessor.from_pretrained(folder)

    def __call__(self, batch: list[Image.Image]) -> Tensor:
        pixels = self._prepare(batch, return_tensors="pt").to(self.device)
        return _pooled(getattr(self.model, "get_image_features", self.model)(**pixels))


def encoders_for(folder: Path) -> dict[str, Any]:
    """What loads the model in ``folder``, for each of "text" and "images" that it can read."""
    if (folder / "modules.json").is_file():
        return {"text": _sentence_encoder}
    if "pretrained_cfg" in json.loads((folder / "config.json").read_bytes()):
        return {"images": _TimmEncoder}
    found: dict[str, Any] = {}
    if any(folder.glob("*processor_config.json")):
        found["images"] = _ImageEncoder
    if any(folder.glob("tokenizer*")) or any(folder.glob("vocab*")):
        found["text"] = _TextEncoder
    return found


def _sentence_encoder(folder: Path, device: torch.device) -> Encoder:
    library = require("sentence_transformers")
    model: nn.Module = library.SentenceTransformer(str(folder), device=str(device))
    return SentenceEncoder(model.eval(), device)


def _mean(hidden: Tensor, mask: Tensor) -> Tensor:
    """The mean of ``[batch, tokens, width]`` over the tokens that ``[batch, tokens]`` marks."""
    return (hidden * mask.unsqueeze(-1)).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def _pooled(output: Any) -> Tensor:
    if not isinstance(output, Mapping):
        return output
    if "pooler_output" in output:
        return output["pooler_output"]
    hidden = output["last_hidden_state"]
    return hidden[:, 0] if hidden.ndim == 3 else hidden.flatten(2).mean(2)
