"""Prefect flows: they put the pipeline's stages in order, retry them and report on them."""

import os

# Prefect's client reports to its vendor as soon as it is imported, unless this is set.
os.environ.setdefault("DO_NOT_TRACK", "1")
