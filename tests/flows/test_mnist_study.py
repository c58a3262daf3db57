from dataclasses import replace

import pytest

from alignflow.flows.studies import mnist, run_study

QUICK = {"classic": "16,2,16,3,6,2,8,1,3,1,5", "every": 64}


@pytest.mark.usefixtures("prefect_server")
def test_an_interrupted_study_carries_on_from_its_finished_stages(shared, tmp_path, monkeypatch):
    def interrupt(place):
        raise RuntimeError("interrupted")

    def run(stages):
        monkeypatch.setattr(mnist, "STUDY", replace(mnist.STUDY, stages=stages))
        return run_study("mnist", str(tmp_path), str(shared / "data"))

    recipes = {name.partition(":")[0]: recipe for name, recipe in mnist.MODELS.items()}
    regions, levels, tree = (
        replace(recipes[name], options={**recipes[name].options, **options})
        for name, options in (("10", QUICK), ("26", QUICK), ("16", {"max_fuds": 9, "every": 64}))
    )
    with pytest.raises(RuntimeError, match="interrupted"):
        run({"Model 10": regions, "Model 26": interrupt})
    figures = run({"Model 10": interrupt, "Model 26": levels, "Model 16": tree})

    ours = {(figure["section"], figure["figure"]): figure["ours"] for figure in figures}
    assert (ours["Model 10", "fuds"], ours["Model 26", "fuds"]) == (4, 3)
    assert ours["Model 26", "summed alignment"] > 1000
    assert ours["Model 16", "right of 1,000 test images"] > 200
    pictures = {file.stem for file in (tmp_path / "model-26").glob("*.png")}
    assert pictures == {"paths", "overlays", "query-0", "query-1"}
