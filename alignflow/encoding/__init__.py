"""Cells and pixels to codes."""

from alignflow.encoding.columns import Codes, Column, Decision, Encoding, Pixels

__all__ = ["Codes", "Column", "Decision", "Encoding", "Pixels"]
