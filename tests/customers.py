"""A made-up table of a phone company's customers. The README's picture is of its report."""

import numpy as np
import pandas as pd


def customers(events=3000, seed=0):
    random = np.random.default_rng(seed)
    kind = random.choice(3, events, p=[0.45, 0.35, 0.2])
    streams, anyhow = random.integers(2, size=events), np.zeros(events, int)

    def follow(source, values, noise=0.08):
        values = np.array(values.split())
        strays = random.integers(len(values), size=events)
        return values[np.where(random.random(events) < noise, strays, source)]

    columns = {
        "id": np.arange(events),
        "plan": follow(kind, "prepaid family business"),
        "contract": follow(kind, "monthly yearly two-year", 0.15),
        "payment": follow(kind, "voucher card invoice", 0.2),
        "bill": (np.array([15, 60, 140])[kind] * random.lognormal(0, 0.2, events)).round(),
        "video": follow(streams, "no yes"),
        "music": follow(streams, "no yes", 0.2),
        "data use": follow(streams, "light heavy", 0.15),
        "region": follow(anyhow, "north south west", 1),
        "newsletter": follow(anyhow, "no yes", 1),
    }
    leaving = random.random(events) < np.array([0.7, 0.2, 0.05])[kind] * (1 - 0.5 * streams)
    return pd.DataFrame(columns | {"status": np.where(leaving, "left", "stayed")})
