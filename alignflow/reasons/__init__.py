"""Reasons: conditions, true of a row, that guarantee a model's prediction for it."""

from alignflow.reasons.boosted import BoostedTrees, Predicate, Split
from alignflow.reasons.conditions import Condition, Range
from alignflow.reasons.explainer import Explainer, Reason, Verdict
from alignflow.reasons.goal import Goal
from alignflow.reasons.importers import load_trees
from alignflow.reasons.induced import ModelExplainer
from alignflow.reasons.theory import Theory
from alignflow.reasons.trees import TreeExplainer

__all__ = [
    "BoostedTrees",
    "Condition",
    "Explainer",
    "Goal",
    "ModelExplainer",
    "Predicate",
    "Range",
    "Reason",
    "Split",
    "Theory",
    "TreeExplainer",
    "Verdict",
    "load_trees",
]
