"""The read-out that is one readable tree: each slice predicts what its training events had."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Column, Encoding
from alignflow.learning.examples import Examples
from alignflow.learning.recipe import Recipe
from alignflow.learning.slicings import LIMITS, coarsened, induce_tree, over_columns, slicing_of
from alignflow.model import Decomposition, Model
from alignflow.model.readout import Readout
from alignflow.model.routing import UNDECIDED, descend
from alignflow.pipeline.entropy_tree import entropy_tree
from alignflow.storage.history import History

_SPLITS, _RANGES = 31, 6
_PARENT_WEIGHT = 1.0  # In events. It keeps a small slice from being sure of itself.


def grow_tree(examples: Examples, recipe: Recipe) -> Decomposition:
    """Split on columns and on the variables of an induced tree, by the entropy of the label."""
    target, limits = examples.target, {**recipe.limits, "seed": recipe.seed}
    splits = limits.pop("max_fuds", _SPLITS)
    coarse, groupings = coarsened(examples.predictors, examples.codes[:-1])
    encoding, codes = coarse.encoding, coarse.read_all()
    induced = induce_tree(encoding, codes, LIMITS | limits) if recipe.decompositions else None
    classes: NDArray[Any] = target.values
    if not target.classifies:
        classes = np.quantile(classes, np.arange(1, _RANGES) / _RANGES).searchsorted(classes)
    label = Column(examples.label.name, tuple(map(str, range(int(classes.max()) + 1))))
    history = History.of(
        Encoding((*encoding.columns, label)),
        np.vstack([codes, classes.astype(np.uint16)], dtype=np.uint16),
    )
    model = Model(encoding, induced) if induced else None
    grown = entropy_tree(history, label=label.name, model=model, max_fuds=splits)
    return over_columns(grown.decomposition, groupings)


def fit_slices(examples: Examples, tree: Decomposition) -> Readout:
    """Give each slice its mean quantity or shares of the classes, drawn towards its parent's."""
    target, encoding, codes = examples.target, examples.encoding, examples.codes
    if not tree:
        blank = Readout.blank(target.link, {}, (), target.outputs)
        return replace(blank, base=target.centre + target.scale * target.constant())
    slicing = slicing_of(tree, encoding, codes, least=1)
    means: dict[tuple[int, int], NDArray[np.float64]] = {}
    whole = target.total() / len(target)
    for position, visit in descend(tree, codes, encoding.rows):
        parent = tree[position].parent
        own = whole if parent is None else means[parent, tree.state_number(position)]
        means[position, UNDECIDED] = own
        for state in np.unique(visit.states).tolist():
            inside = target[visit.events[visit.states == state]]
            means[position, state] = (inside.total() + _PARENT_WEIGHT * own) / (
                len(inside) + _PARENT_WEIGHT
            )
    scores = target.scores_of(np.array([means[each] for each in slicing.slices]))
    blank = Readout.blank(target.link, {}, (slicing,), target.outputs)
    return replace(
        blank, base=blank.base + target.centre, weights=(target.scale * scores).astype(np.float32)
    )
