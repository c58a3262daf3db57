"""Dean De Cock's Ames house prices, cleaned and split as Steven Wilson's regression study does."""

from pathlib import Path

import numpy as np
import pandas as pd

from alignflow.flows.studies.downloads import DataSet

DATA = DataSet(
    "ames",
    {"AmesHousing.txt": "6cfe6cb525ba437de428653a1040e2aed7d696640bf75203786a6d7a0e67cfcc"},
    "https://jse.amstat.org/v19n3/decock/",
)
LABEL, ID = "SalePrice", "Order"

# Ratings from the worst up, and the columns that use them. NA, "has none", comes before them all.
_RATINGS = {
    "Po Fa TA Gd Ex": "Exter_Qual Exter_Cond Bsmt_Qual Bsmt_Cond Heating_QC Kitchen_Qual "
    "Fireplace_Qu Garage_Qual Garage_Cond Pool_QC",
    "No Mn Av Gd": "Bsmt_Exposure",
    "IR3 IR2 IR1 Reg": "Lot_Shape",
    "Sev Mod Gtl": "Land_Slope",
    "ELO NoSeWa NoSewr AllPub": "Utilities",
    "Unf LwQ Rec BLQ ALQ GLQ": "BsmtFin_Type_1 BsmtFin_Type_2",
    "FuseP FuseF FuseA Mix SBrkr": "Electrical",
    "Sal Sev Maj2 Maj1 Mod Min2 Min1 Typ": "Functional",
    "Unf RFn Fin": "Garage_Finish",
    "N P Y": "Paved_Drive",
    "MnWw GdWo MnPrv GdPrv": "Fence",
}
_DROPPED = (
    "PID 1st_Flr_SF 2nd_Flr_SF Low_Qual_Fin_SF BsmtFin_SF_1 BsmtFin_SF_2 Bsmt_Unf_SF "
    "TotRms_AbvGrd Garage_Yr_Blt Lot_Frontage"
)
_FLAGS = {
    "Has_Basement": ("Bsmt_Qual", 0),
    "Has_Garage": ("Garage_Qual", 0),
    "Has_Fireplace": ("Fireplace_Qu", 0),
    "Has_Pool": ("Pool_QC", 0),
    "Has_Fence": ("Fence", 0),
    "Has_Alley": ("Alley", "NA"),
    "Has_MasVnr": ("Mas_Vnr_Type", "None"),
}


def read(folder: Path) -> pd.DataFrame:
    """All the sales, with ratings as numbers. Only an empty cell is missing."""
    sales = pd.read_csv(folder / "AmesHousing.txt", sep="\t", keep_default_na=False, na_values="")
    sales.columns = sales.columns.str.replace(" ", "_")
    sales["MS_SubClass"] = sales["MS_SubClass"].astype(str)
    for name in nominal(sales):
        sales[name] = sales[name].str.strip()
    for levels, names in _RATINGS.items():
        for name in names.split():
            sales[name] = sales[name].map({v: n for n, v in enumerate(["NA", *levels.split()])})
    return sales.drop(columns=_DROPPED.split())


def clean(sales: pd.DataFrame) -> pd.DataFrame:
    """Repair some cells, add flags, and drop incomplete, abnormal and very large sales."""
    houses = sales.fillna({"Mas_Vnr_Type": "None", "Mas_Vnr_Area": 0}).dropna()
    remodelled = houses["Year_Remod/Add"].clip(lower=houses["Year_Built"])
    houses = houses.assign(
        **{"Year_Remod/Add": remodelled.clip(upper=houses["Yr_Sold"])},
        **{flag: (houses[name] != none).astype(int) for flag, (name, none) in _FLAGS.items()},
    )
    return houses[(houses["Sale_Condition"] != "Abnorml") & (houses["Gr_Liv_Area"] <= 4_000)]


def nominal(houses: pd.DataFrame) -> list[str]:
    return list(houses.select_dtypes(exclude="number"))


def split(houses: pd.DataFrame, seed: int | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Four fifths for training, and the rest. Without a seed, it is the study's own split."""
    size = len(houses) * 4 // 5
    if seed is None:
        chosen = _sample_as_r(len(houses), size, seed=42)
    else:
        chosen = np.random.default_rng(seed).permutation(len(houses))[:size].tolist()
    return houses.iloc[chosen], houses.drop(houses.index[chosen])


def _sample_as_r(population: int, size: int, seed: int) -> list[int]:
    """What `set.seed(seed); sample(population, size)` draws in R, less 1. At most 65,536 items."""
    words = [seed := (69_069 * seed + 1) % 2**32 for _ in range(51 + 624)]
    twister, state = np.random.MT19937(), np.array(words[51:], np.uint32)
    twister.state = {"bit_generator": "MT19937", "state": {"key": state, "pos": len(state)}}
    left, chosen = list(range(population)), list[int]()
    while len(chosen) < size:
        if (pick := (twister.random_raw() >> 16) % (1 << (len(left) - 1).bit_length())) < len(left):
            left[pick], left[-1] = left[-1], left[pick]
            chosen.append(left.pop())
    return chosen
