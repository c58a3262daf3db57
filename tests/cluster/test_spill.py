import os

import numpy as np

from alignflow.cluster.spill import ScratchFile, store


def test_only_new_arrays_are_written():
    scratch = ScratchFile()
    stored = store({"kept": np.arange(2**14), "small": np.ones(3)}, scratch)

    def change(value):
        value["kept"][0] = 7
        return value | {"new": np.ones(2**14)}

    loaded = stored.update(change, scratch).load()
    assert loaded["kept"].tolist() == [7, *range(1, 2**14)]
    assert (loaded["new"].sum(), loaded["small"].sum()) == (2**14, 3)
    assert os.fstat(scratch.file.fileno()).st_size == 2 * 8 * 2**14
