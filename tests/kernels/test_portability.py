import os
import subprocess
import sys

SEARCH = """
import numpy as np
from alignflow.search.fud import find_fud
from alignflow.search.limits import Limits
from slices import dependent_codes, resident

valencies = [2, 3, 5, 7] * 5
codes = dependent_codes(np.random.default_rng(0), valencies, 5000)
limits = Limits.choose(5000, valencies, shuffles=2, effort=2, max_layers=3)
found = find_fud(resident(codes, valencies, 2), limits)
print(found.density.hex(), found.derived)
print([(t.underlying, t.table.tolist()) for t in found.transforms])
"""


def test_a_cpu_without_wide_vectors_finds_the_same_fud():
    def search(**variables):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
        command = [sys.executable, "-c", SEARCH]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    assert search(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == search() != b""
