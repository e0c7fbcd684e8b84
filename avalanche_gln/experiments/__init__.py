"""Comparisons of continual learners: runs, sweeps, tables, plots and a report.

``_catalog`` says what can be run, ``_running`` runs it, and ``_reporting`` presents what was
measured. ``_compare`` joins the three.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
