"""What a read-out is fitted to, and the loss that it lowers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.terms import Scores
from alignflow.model.readout import Link, log_probabilities

_LEAST_CURVATURE, _LEAST_CHANCE = 1e-6, 1e-15

Figures = dict[str, float]


@dataclass(frozen=True)
class Target:
    """Each event's class number, or its quantity as `(quantity - centre) / scale`."""

    values: Scores
    link: Link
    outputs: int = 1
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of_classes(cls, codes: NDArray[Any], classes: int) -> Self:
        values = codes.astype(np.float32)
        return cls(values, "logit") if classes == 2 else cls(values, "softmax", classes)

    @classmethod
    def of_quantities(cls, quantities: NDArray[np.float64], log: bool) -> Self:
        quantities = np.log(quantities) if log else quantities
        centre, scale = float(quantities.mean()), float(quantities.std()) or 1.0
        values = ((quantities - centre) / scale).astype(np.float32)
        return cls(values, "log" if log else "identity", 1, centre, scale)

    @property
    def classifies(self) -> bool:
        return self.link in ("logit", "softmax")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, events: Any) -> Self:
        return replace(self, values=self.values[events])

    def total(self) -> NDArray[np.float64]:
        """The events of each class, or the sum of the values."""
        if not self.classifies:
            return np.array([self.values.sum(dtype=np.float64)])
        return np.bincount(self.values.astype(int), minlength=max(self.outputs, 2)).astype(float)

    def scores_of(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """The scores that predict these shares of the classes, or these values."""
        if not self.classifies:
            return means
        logs = np.log(np.maximum(means, _LEAST_CHANCE))
        return np.diff(logs) if self.link == "logit" else logs

    def constant(self) -> NDArray[np.float64]:
        """The best score that ignores the events. A class that none of them has keeps a chance."""
        return self.scores_of((self.total() + 0.5 * self.classifies) / len(self))

    def figures(self, scores: NDArray[np.float64]) -> Figures:
        """How well these scores do, in the label's own units."""
        if self.classifies:
            return figures_of(np.exp(log_probabilities(scores, self.link)), self.values)
        both = self.centre + self.scale * np.array([scores[:, 0], self.values])
        return figures_of(*(np.exp(both) if self.link == "log" else both))

    def loss(self, scores: NDArray[np.float64]) -> float:
        """The mean squared error or log loss of scores with shape (events, outputs)."""
        if not self.classifies:
            return float(np.mean((scores[:, 0] - self.values) ** 2))
        if self.link == "logit":
            return float(np.logaddexp(0, scores[:, 0] * (1 - 2 * self.values)).mean())
        logs = log_probabilities(scores, self.link)
        return -float(logs[np.arange(len(self)), self.values.astype(int)].mean())

    def derivatives(self, scores: NDArray[np.float64]) -> Scores:
        """For each event, the loss's gradients, then its curvatures, then a 1."""
        rows = np.ones((len(self), 2 * self.outputs + 1), np.float32)
        if not self.classifies:
            rows[:, 0] = scores[:, 0] - self.values
            return rows
        if self.link == "logit":
            chances, truth = 0.5 + np.tanh(scores / 2, dtype=np.float32) / 2, self.values[:, None]
        else:
            chances = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float32)
            chances /= chances.sum(axis=1, keepdims=True)
            truth = self.values[:, None] == np.arange(self.outputs, dtype=np.float32)
        rows[:, : self.outputs] = chances - truth
        rows[:, self.outputs : -1] = np.maximum(chances * (1 - chances), _LEAST_CURVATURE)
        return rows


def figures_of(responses: NDArray[np.float64], truth: NDArray[Any]) -> Figures:
    """Judge quantities (events,), or probabilities (events, classes) given the true classes."""
    if responses.ndim == 1:
        errors = np.abs(responses - truth)
        rmse = np.hypot.reduce(errors) / np.sqrt(len(truth))
        return {"events": len(truth), "rmse": float(rmse), "mae": float(errors.mean())}
    chances = np.sum(responses, axis=1, where=truth[:, None] == np.arange(responses.shape[1]))
    return {
        "events": len(truth),
        "accuracy": float(np.mean(responses.argmax(axis=1) == truth)),
        "log_loss": -float(np.log(np.maximum(chances, _LEAST_CHANCE)).mean()),
    }
