"""Induction by alignment."""
