"""Pickles name the module of each class, so a module that moves has to answer to its old name."""

import sys
from types import ModuleType


def keep_old_names(package: str, **modules: ModuleType) -> None:
    """Have ``package.old_name`` import as the given module. Call it from ``package`` itself."""
    sys.modules.update({f"{package}.{name}": module for name, module in modules.items()})
