"""What a model's scores mean, and what a reason has to guarantee about them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from alignflow.errors import InputError
from alignflow.kernels.reasons import Floats

Link = Literal["identity", "log", "logit", "softmax", "choice"]
"""As for a read-out. Under `choice` the one score is itself the number of a class."""

_CLEAR = 1e-9  # A lead between classes that rounding cannot undo.


@dataclass(frozen=True)
class Goal:
    """Keep a number `within` a share of the prediction, or `between` two values.

    With neither, keep the prediction itself, or a probability on its side of one half.
    A class or a slice is always kept as it is.
    """

    within: float | None = None
    between: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.within is not None and self.between is not None:
            raise InputError("Give --within or --between, not both.")
        if self.within is not None and not 0 <= self.within < math.inf:
            raise InputError(f"--within is {self.within}: give a share such as 0.1, for 10%.")
        if self.between is not None and not self.between[0] <= self.between[1]:
            raise InputError("--between takes the low end first, then the high end.")


@dataclass(frozen=True)
class Outputs:
    """Turns scores into predictions, and goals into floors under margins.

    The margins are a score and its negative, or, under softmax, one class's lead over each.
    """

    link: Link
    classes: Sequence[Any] = ()

    def predictions(self, scores: Floats) -> list[Any]:
        if not self.classes:
            return list(self._respond(scores[:, 0]).tolist())
        first = scores[:, 0]
        chosen = {"logit": first > 0, "choice": first}.get(self.link, self.leaders(scores))
        return [self.classes[code] for code in chosen.astype(int).tolist()]

    def leaders(self, scores: Floats) -> NDArray[np.intp]:
        """Rows with the same leader have the same margins."""
        return np.asarray(scores.argmax(axis=1))

    def margins(self, leaves: Floats, leader: int) -> Floats:
        return leaves[:, [leader]] - leaves if self.link == "softmax" else leaves * [1, -1]

    def floors(self, scores: Floats, margins: Floats, goal: Goal) -> Floats:
        """What the bounds may not fall below, for rows with these scores and margins."""
        if self.classes and goal.between:
            raise InputError("This model predicts a class or a slice. Leave out --between.")
        if self.link == "softmax":
            return np.minimum(margins, _CLEAR)
        if self.link == "logit" and (self.classes or goal == Goal()):
            sides = np.where(scores > 0, [math.ulp(0), -np.inf], [-np.inf, 0])
            return np.asarray(sides)
        if self.classes or not (goal.within or goal.between):
            return margins
        predicted = self._respond(scores)
        ends = predicted + np.abs(predicted) * (goal.within or 0) * [-1, 1]
        if goal.between:
            ends[:] = low, high = goal.between
            if len(outside := predicted[(predicted < low) | (predicted > high)]):
                raise InputError(
                    f"A prediction of {outside[0]:.8g} is not between {low:.8g} and {high:.8g}, so "
                    "nothing can guarantee that. Widen --between, or use --within."
                )
        # The way through the link and back may round an end past the row's own score.
        return np.minimum(self._score(ends) * [1, -1], margins)

    def bounds(self, lows: Floats) -> list[tuple[float, float] | None]:
        """The range of predictions that bounds on the margins allow. Classes have none."""
        if self.classes:
            return [None] * len(lows)
        return [*map(tuple, self._respond(lows * [1, -1]).tolist())]

    def _respond(self, scores: Floats) -> Floats:
        if self.link == "logit":
            return np.exp(-np.logaddexp(0, -scores))
        return np.exp(scores) if self.link == "log" else scores

    def _score(self, values: Floats) -> Floats:
        if self.link == "identity":
            return values
        with np.errstate(divide="ignore"):
            logs = np.log(values.clip(0))
            return np.asarray(logs - np.log1p(-values.clip(0, 1)) if self.link == "logit" else logs)
