"""From examples to a model: induce without the label, then fit a read-out that predicts it."""

from dataclasses import replace
from typing import NamedTuple

from alignflow.cluster import Cluster
from alignflow.learning.examples import Examples
from alignflow.learning.images import fit_images
from alignflow.learning.one_tree import fit_slices, grow_tree
from alignflow.learning.recipe import Recipe
from alignflow.learning.slicings import LIMITS, table_slicings
from alignflow.learning.tables import fit_table
from alignflow.learning.target import Figures
from alignflow.model import Decomposition, Model
from alignflow.pipeline.progress import Progress, Step, quiet
from alignflow.pipeline.summation import Summation, summation
from alignflow.storage.history import History


class Fitted(NamedTuple):
    summation: Summation
    """Of the model's own tree, which names each event's slice. It holds the model."""
    validation: Figures | None
    """From the cross-validation that chose the settings, where there was one."""


def fit(examples: Examples, recipe: Recipe, cluster: Cluster, progress: Progress = quiet) -> Fitted:
    encoding, codes, target = examples.predictors, examples.codes[:-1], examples.target
    limits, validation = {**LIMITS, **recipe.limits, "seed": recipe.seed}, None
    progress(Step("induce"))
    if recipe.method == "tree":
        tree = grow_tree(examples, recipe)
        readout = fit_slices(examples, tree)
    elif examples.images is not None:
        whole = table_slicings(encoding, codes, min(recipe.decompositions, 1), limits, cluster)
        tree = whole[0].tree if whole else Decomposition()
        readout = fit_images(encoding, examples.images, target, recipe, cluster, progress)
    else:
        slicings = table_slicings(encoding, codes, recipe.decompositions, limits, cluster)
        tree = slicings[0].tree if slicings else Decomposition()
        progress(Step("fit"))
        readout, validation = fit_table(encoding, codes, target, slicings, recipe, cluster)
    model = Model(examples.encoding, tree, limits, examples.label.name)
    history = History.of(examples.encoding, examples.codes)
    scored = summation(model, history, seed=recipe.seed)
    return Fitted(replace(scored, model=replace(scored.model, readout=readout)), validation)
