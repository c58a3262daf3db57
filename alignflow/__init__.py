"""Induction by alignment: find which columns depend on each other, and grow a tree of segments.

Each name is imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from alignflow.cluster import Cluster as Cluster
    from alignflow.errors import AlignflowError as AlignflowError
    from alignflow.estimators import AlignmentClassifier as AlignmentClassifier
    from alignflow.estimators import AlignmentInducer as AlignmentInducer
    from alignflow.estimators import AlignmentRegressor as AlignmentRegressor
    from alignflow.images.paths import draw as draw
    from alignflow.images.query import query as query
    from alignflow.learning.train import train as train
    from alignflow.measures.histogram import Histogram as Histogram
    from alignflow.model import Fud as Fud
    from alignflow.model import Model as Model
    from alignflow.model import Transform as Transform
    from alignflow.pipeline.entropy_tree import entropy_tree as entropy_tree
    from alignflow.pipeline.evaluation import evaluate as evaluate
    from alignflow.pipeline.induce import induce as induce
    from alignflow.pipeline.predict import predict as predict
    from alignflow.pipeline.result import Result as Result
    from alignflow.pipeline.summation import score as score
    from alignflow.pipeline.table import Table as Table
    from alignflow.reasons.explain import explain as explain
    from alignflow.regression.regress import regress as regress
    from alignflow.report.page import Report as Report
    from alignflow.storage import model_file

    load, save, export = model_file.load_model, model_file.save_model, model_file.export_model

_PUBLIC = {
    "AlignflowError": "errors:AlignflowError",
    "AlignmentClassifier": "estimators:AlignmentClassifier",
    "AlignmentInducer": "estimators:AlignmentInducer",
    "AlignmentRegressor": "estimators:AlignmentRegressor",
    "Cluster": "cluster:Cluster",
    "Fud": "model:Fud",
    "Histogram": "measures.histogram:Histogram",
    "Model": "model:Model",
    "Report": "report.page:Report",
    "Result": "pipeline.result:Result",
    "Table": "pipeline.table:Table",
    "Transform": "model:Transform",
    "draw": "images.paths:draw",
    "entropy_tree": "pipeline.entropy_tree:entropy_tree",
    "evaluate": "pipeline.evaluation:evaluate",
    "explain": "reasons.explain:explain",
    "export": "storage.model_file:export_model",
    "induce": "pipeline.induce:induce",
    "load": "storage.model_file:load_model",
    "predict": "pipeline.predict:predict",
    "query": "images.query:query",
    "regress": "regression.regress:regress",
    "save": "storage.model_file:save_model",
    "score": "pipeline.summation:score",
    "train": "learning.train:train",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _PUBLIC[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return __all__
