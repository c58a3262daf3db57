"""Histograms, shuffles and the measures on them."""
