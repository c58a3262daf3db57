"""The search for fuds and decompositions."""
