"""Cliff McCartney's models of the MNIST digits (greenlake.co.uk), under his numbers for them.

The images are by Yann LeCun, Corinna Cortes and Christopher Burges.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from alignflow.flows.studies.downloads import DataSet
from alignflow.flows.studies.figures import Figure, Figures, Kind, Place, StagedStudy
from alignflow.images.paths import draw
from alignflow.images.query import query, windows
from alignflow.learning.train import train
from alignflow.model import Model
from alignflow.pipeline.entropy_tree import entropy_tree
from alignflow.pipeline.evaluation import evaluate
from alignflow.pipeline.induce import induce
from alignflow.pipeline.levels import first_fuds
from alignflow.pipeline.summation import score
from alignflow.storage import files
from alignflow.storage.model_file import MODEL_FILE, load_model, save_model

_IMAGES, _LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
_TEST_IMAGES, _TEST_LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"
DATA = DataSet(
    "mnist",
    {
        _IMAGES: "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        _LABELS: "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        _TEST_IMAGES: "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        _TEST_LABELS: "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
)

_SMALL, _STANDARD = "1024,8,1024,10,30,3,256,1,15,3,5", "2048,8,1024,30,90,3,256,1,127,1,5"
_SAMPLE = 8  # The published summations, pictures and queries take every eighth image.
_SAMPLED: dict[str, Any] = {"every": _SAMPLE, "test_every": 10, "ties": "largest"}


@dataclass(frozen=True)
class Induced:
    """An unsupervised model.

    Attributes:
        published: alignment, density, fuds, variables and seconds.
        tested: label entropy, effective events and matches under the sampled protocol.
        over: the number of the region model beneath it.
    """

    published: tuple[int | None, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    tested: tuple[float, ...] = ()
    over: str | None = None

    def __call__(self, place: Place) -> Figures:
        options = {"classic": _STANDARD, **self.options}
        options["region_model"] = self.over and _model(place, self.over)
        result = induce(
            _images(place), place.out, overwrite=place.overwrite, **_digits(place), **options
        )
        model = result.model
        sample: dict[str, Any] = {"every": _SAMPLE, "region": options.get("region")}
        summation = score(model, _images(place), **sample)
        ours = {
            "summed alignment": summation.alignment,
            "summed density": summation.density,
            "fuds": result.fuds,
            "variables": len(model.decomposition.union.variables),
            "seconds": result.seconds["induce"],
        }
        yield from _beside(self.published, ours)
        yield from _sampled_test(place, model, self.tested)
        for name, overlay in (("paths", False), ("overlays", True)):
            picture = draw(model, _images(place), overlay=overlay, **sample)
            picture.save(files.join(place.out, f"{name}.png"), overwrite=True)
        if not sample["region"]:
            _draw_queries(place, model.reduced() if self.over else model)


@dataclass(frozen=True)
class Conditional:
    """A tree that splits on pixels and on the variables of induced models.

    Attributes:
        tested: as for `Induced`; `accuracy` is over all the test images, in per cent.
        on: the number of a model of whole images.
        framed: the numbers of region models, of which only fuds with ids `below` this are kept.
    """

    tested: tuple[float, ...] = ()
    accuracy: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    on: str | None = None
    framed: Sequence[str] = ()
    below: int = 16
    reduced: bool = True
    seconds: int | None = None

    def __call__(self, place: Place) -> Figures:
        regions = [self._cut_down(_model(place, number)) for number in self.framed]
        whole, start = self.on and _model(place, self.on), time.perf_counter()
        model = entropy_tree(
            _images(place), model=whole, region_models=regions, **_digits(place), **self.options
        )
        yield from _beside([self.seconds], {"seconds": time.perf_counter() - start})
        save_model(model, files.join(place.out, MODEL_FILE), overwrite=True)
        yield from _sampled_test(place, model, self.tested)
        if self.accuracy:
            kind: Kind = "induced" if whole or regions else "exact"
            accuracy = 100 * evaluate(model, _images(place), **_test(place)).accuracy
            yield Figure("per cent of all test images right", self.accuracy, accuracy, kind)

    def _cut_down(self, model: Model) -> Model:
        model = first_fuds(model, self.below - int(model.decomposition[0].id))
        return model.reduced() if self.reduced else model


def _trained(place: Place) -> Figures:
    """The default classifier, beside the best published one: a tree over framed slices."""
    for name, published, decompositions in (("induced", 92.86, None), ("pixels", None, 0)):
        out, options = files.join(place.out, name), _test(place)
        options.update(decompositions=decompositions, overwrite=place.overwrite)
        test = train(_images(place), out, **options).test
        assert test, "held-out images were given"
        title = "per cent right" + (" without induced features" if decompositions == 0 else "")
        yield Figure(title, published, 100 * test["accuracy"], "induced")


def _images(place: Place) -> str:
    return str(place.data / _IMAGES)


def _digits(place: Place) -> dict[str, Any]:
    return {"labels": str(place.data / _LABELS), "label": "digit"}


def _test(place: Place) -> dict[str, Any]:
    test = {"test": _TEST_IMAGES, "test_labels": _TEST_LABELS}
    return _digits(place) | {option: str(place.data / name) for option, name in test.items()}


def _model(place: Place, number: str) -> Model:
    return load_model(place.of(f"model {number}"))


def _beside(published: Sequence[float | None], ours: Mapping[str, float]) -> Figures:
    for figure, (name, own) in zip(published, ours.items(), strict=True):
        if figure is not None:
            yield Figure(name, float(figure) if name == "seconds" else figure, own, "induced")


def _sampled_test(place: Place, model: Model, published: Sequence[float]) -> Figures:
    if published:
        found = evaluate(model, _images(place), **_test(place) | _SAMPLED)
        ours = {
            "label entropy": found.label_entropy,
            "effective of 1,000 test images": found.effective,
            "right of 1,000 test images": found.matches,
        }
        yield from _beside(published, ours)


def _draw_queries(place: Place, model: Model) -> None:
    outputs = windows(model)
    window = max(outputs, key=lambda offset: len(outputs[offset]), default=None)
    for row in (0, 1):
        found = query(model, _images(place), row, window=window, every=_SAMPLE)
        found.picture.save(files.join(place.out, f"query-{row}.png"), overwrite=True)


_FIVE = {"offsets": (2, 6, 10, 14, 18)}
_NINE = {"offsets": range(2, 19, 2), "max_fuds": 511}
MODELS: dict[str, Induced | Conditional] = {
    "2: whole images, small": Induced(
        (122_058, 59_900, 15, 542, None), {"classic": _SMALL, "every": _SAMPLE}, (1.3525, 986, 463)
    ),
    "35: whole images": Induced((129_989, 63_699, 127, 3929, 10_674), tested=(0.7811, 939, 600)),
    "3: whole images, four blocks": Induced(
        (165_090, 80_622, 127, 3715, 11_431), {"classic": "2048,8,512,40,160,4,256,1,127,1,5"}
    ),
    "4: whole images, wide beam": Induced(
        (143_761, 71_292, 127, 4062, 18_800), {"classic": "2048,8,1024,60,180,3,256,1,127,1,5"}
    ),
    "34: averaged pixels": Induced(
        (89_446, 43_702, 127, 4811, 8184), {"cells": 9, "pixel_values": 8}, (0.6847, 836, 497)
    ),
    "6: regions of 10x10": Induced((184_577, 91_637, 126, 3659, 9734), {"region": "10x10"}),
    "21: regions of 15x15": Induced((175_450, 87_200, 127, 4086, 10_185), {"region": "15x15"}),
    "10: centred regions of 11x11": Induced(
        (29_423, 14_571, 128, 3975, 8275), {"region": "11x11", "centred": True}
    ),
    "18 rows": Induced((89_544, 43_119, 87, 2030, 5715), {"region": "1x28"}),
    "18 columns": Induced((73_800, 34_870, 109, 2953, 8213), {"region": "28x1"}),
    "24: two levels, on 6": Induced((197_807, 94_133, 127, 6158, 28_401), _FIVE, over="6"),
    "25: two levels, on 21": Induced(
        (197_745, 96_420, 127, 5194, 30_484),
        {"offsets": (1, 4, 7, 10, 13)},
        (0.9301, 981, 657),
        over="21",
    ),
    "26: two levels, on 10": Induced((158_649, 78_295, 127, 7701, 28_141), _FIVE, over="10"),
    "22: two levels, on 21 in nine windows": Induced(
        (211_178, 103_826, 127, 4267, 18_152),
        {"offsets": (1, 7, 14), "max_tuple_volume": 512},
        over="21",
    ),
    "108: tree of pixels": Conditional(accuracy=77.37),
    "36: tree on 2": Conditional((1.3403, 1000, 534), None, {"max_fuds": 15}, "2", seconds=180),
    "37: tree on 35": Conditional((0.5952, 999, 814), 82.21, on="35", seconds=4705),
    "39: tree of pairs on 35": Conditional(
        (0.3878, 985, 824), 84.90, {"max_size": 2}, "35", seconds=24_283
    ),
    "38: tree on 34": Conditional((0.6268, 990, 701), on="34", seconds=5094),
    "40: tree on 24": Conditional((0.5851, 1000, 794), on="24", seconds=13_741),
    "41: tree on 25": Conditional((0.5975, 994, 791), on="25", seconds=10_998),
    "42: tree on 26": Conditional((0.6526, 1000, 786), on="26", seconds=17_241),
    "43: tree on frames of 21": Conditional(
        (0.5643, 997, 808),
        options={"offsets": range(1, 14, 2)},
        framed=["21"],
        below=15,
        reduced=False,
        seconds=44_537,
    ),
    "16: tree on frames of 10": Conditional(
        (0.3842, 982, 800), options=_NINE, framed=["10"], seconds=1013
    ),
    "17: tree on frames of more of 10": Conditional(
        (0.3846, 987, 797), options=_NINE, framed=["10"], below=32, seconds=2485
    ),
    "19: tree on every row and column": Conditional(
        (0.2916, 963, 787),
        options={"offsets": range(1, 29), "max_fuds": 511},
        framed=["18 rows", "18 columns"],
        seconds=614,
    ),
}

STUDY = StagedStudy(
    DATA,
    {
        **{f"Model {name}": recipe for name, recipe in MODELS.items()},
        "Classifier: all 10,000 test images": _trained,
    },
)
