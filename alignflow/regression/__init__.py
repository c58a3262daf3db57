"""The linear baseline: LASSO screening, least squares and backward search, with diagnostics."""
