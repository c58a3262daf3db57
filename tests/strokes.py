"""Small images of one thick, noisy stroke each, labelled with its direction."""

from functools import cache

import numpy as np

import alignflow

CLASSIC = "16,2,16,3,6,2,8,1,4,1,5"


def strokes(events=600, seed=0, side=8):
    random = np.random.default_rng(seed)
    labels, place = random.integers(3, size=events), random.integers(1, side - 2, size=events)
    rows, columns = np.indices((side, side))
    across = np.stack([rows, columns, (rows + columns) // 2])[labels] - place[:, None, None]
    ink = ((across == 0) | (across == 1)) ^ (random.random(across.shape) < 0.03)
    return (ink * random.integers(128, 256, ink.shape)).astype(np.uint8), labels


@cache
def region_model(values=2):
    return alignflow.induce(strokes()[0], region="4x4", pixel_values=values, classic=CLASSIC).model


@cache
def two_levels():
    return alignflow.induce(
        strokes()[0], region_model=region_model(), offsets=[1, 3, 5], classic=CLASSIC
    ).model
