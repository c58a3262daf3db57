"""Transforms, fuds and decompositions."""
