"""Loops over the cells of columns that are being encoded."""

import numpy as np


def count_codes(codes, valencies):
    rows = [np.bincount(row, minlength=n)[:n] for row, n in zip(codes, valencies, strict=True)]
    return np.concatenate([np.zeros(0, np.int64), *rows])
