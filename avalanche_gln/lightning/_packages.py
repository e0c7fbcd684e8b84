"""Lightning comes as two packages with the same classes, whose objects cannot be mixed."""

import sys
from typing import Any

_OTHER = "pytorch_lightning"
_ADVICE = f"Write `import lightning.pytorch as pl` in place of `import {_OTHER} as pl` throughout."


class NamesItsPackage:
    """Has a ``pytorch_lightning`` trainer refuse the object with a message that names the cause.

    That trainer calls no hook first. It only asks ``isinstance``, which consults ``__class__``.
    """

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if sys._getframe(1).f_globals.get("__name__", "").startswith(f"{_OTHER}."):
            raise TypeError(
                f"{type(self).__name__} is built on lightning.pytorch, but this Trainer comes "
                f"from {_OTHER}. {_ADVICE}"
            )
        return type(self)


def refuse_other_package(*parts: Any) -> None:
    """Refuse objects of ``pytorch_lightning`` that are meant for a trainer of ours."""
    for part in parts:
        if any(cls.__module__.startswith(f"{_OTHER}.") for cls in type(part).__mro__):
            raise TypeError(
                f"{type(part).__name__} is built on {_OTHER}, but fit_stream uses the Trainer of "
                f"lightning.pytorch. {_ADVICE}"
            )
