"""ISYANA with this project's protective rule."""

from dataclasses import replace
from functools import partial

from avalanche_gln.experiments._catalog.methods import isyana

METHOD = replace(isyana.METHOD, build=partial(isyana.build, rule="protective"))
