"""Transforms, fuds and decompositions."""

from alignflow.model.decomposition import Decomposition, Node
from alignflow.model.fud import Fud, Transform
from alignflow.model.model import Model
from alignflow.model.names import induced_name

__all__ = ["Decomposition", "Fud", "Model", "Node", "Transform", "induced_name"]
