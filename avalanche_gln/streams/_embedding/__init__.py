"""Running a frozen backbone over each sample once, with the results kept on disk."""

from avalanche_gln.streams._embedding.backbones import Backbone, Features, open_backbone
from avalanche_gln.streams._embedding.embed import embed
from avalanche_gln.streams._embedding.inputs import Arrays, ImageFiles, Pixels, Texts

__all__ = [
    "Arrays",
    "Backbone",
    "Features",
    "ImageFiles",
    "Pixels",
    "Texts",
    "embed",
    "open_backbone",
]
