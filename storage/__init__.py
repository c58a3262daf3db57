"""Readers, histories, model files and run directories."""
