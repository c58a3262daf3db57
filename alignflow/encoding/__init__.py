"""Cells and pixels to codes."""
