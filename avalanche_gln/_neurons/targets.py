"""Reading targets that have a column for each class."""

from torch import Tensor


def marked_classes(targets: Tensor) -> Tensor:
    """Each sample's classes in one-hot, multi-hot or soft ``targets`` ``[samples, classes]``.

    They are all those above a half, and the likeliest one unless the row is all zeros.
    """
    values = targets.float()
    likeliest = values.argmax(dim=1, keepdim=True)
    return (values > 0.5).scatter(1, likeliest, values.gather(1, likeliest) > 0)
