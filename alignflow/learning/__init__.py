"""Predicting a label from columns and induced slices."""
