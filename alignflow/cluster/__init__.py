"""Where work runs. Nothing here changes what is computed."""

from alignflow.cluster.pool import Cluster

__all__ = ["Cluster"]
