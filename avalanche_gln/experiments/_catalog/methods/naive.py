"""Plain fine-tuning, which does nothing against forgetting."""

from avalanche_gln.experiments._catalog import gradient

METHOD = gradient.record(gradient.naive, defaults={}, search={})
