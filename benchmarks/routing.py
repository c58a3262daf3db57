"""Time routing and summation of MNIST's 60,000 training images, in CPU seconds on one core.

    python benchmarks/routing.py IMAGES [MODEL]

Without MODEL, a model of 127 fuds is induced first. Each time is the best of five.
"""

import argparse
import time

import alignflow
from alignflow.model.routing import route
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.summation import summation


def best_seconds(work):
    def seconds():
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(seconds() for _ in range(5))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("images")
    parser.add_argument("model", nargs="?")
    options = parser.parse_args()
    if options.model:
        model = alignflow.load(options.model)
    else:
        model = alignflow.induce(options.images, classic="2048,8,1024,30,90,3,256,1,127,1,5").model
    history = load_history(options.images, encoding=model.encoding.select(model.columns))
    codes, tree = history.read_all(), model.decomposition
    rows = {name: row for row, name in enumerate(history.encoding.names)}

    routing = best_seconds(lambda: route(tree, codes, rows))
    scoring = best_seconds(lambda: summation(model, history, shuffles=1))
    print(f"{len(tree)} fuds, {len(tree.union):,} transforms, {history.events:,} events")
    print(
        f"routing    {routing:.4f} s   {history.events / routing / 1e6:.2f} million events a second"
    )
    print(f"summation  {scoring:.4f} s")


if __name__ == "__main__":
    main()
