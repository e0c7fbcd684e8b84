"""Joint training for a comparison, which hands over one experience at a time."""

from typing import Any

from avalanche.training import JointTraining, Naive


class AllAtOnce(Naive):
    """Runs Avalanche's joint training on the whole stream at the first experience, then rests."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments | {"train_epochs": 0})
        self._arguments = arguments

    def _before_training_exp(self, **kwargs: Any) -> None:
        if self.clock.train_exp_counter == 0:
            JointTraining(**self._arguments).train(self.experience.logging().origin_stream)
        super()._before_training_exp(**kwargs)
