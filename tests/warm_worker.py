"""Dask worker processes that start in milliseconds, forked from one that has loaded the kernels."""

import asyncio
import os
import sys

from distributed import Worker
from segmented import CLASSIC, segmented_table

import alignflow


async def serve(address):
    async with Worker(address, nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as w:
        await w.finished()


def keep_alive(address, count):
    alignflow.induce(segmented_table(), classic=CLASSIC, workers=1, max_resident_events=600)
    for _ in range(count - 1):
        if os.fork() == 0:
            break
    while os.fork():
        os.wait()
    asyncio.run(serve(address))
    os._exit(0)


if __name__ == "__main__":
    keep_alive(sys.argv[1], int(sys.argv[2]))
