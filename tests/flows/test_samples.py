"""What the first release wrote must open in every later one."""

from pathlib import Path

import pytest

import alignflow

JOB = Path(__file__).parent / "samples/job-1"


def test_a_job_folder_of_format_1(project):
    first, second = project.json("runs", JOB)
    assert (first["version"], second["version"], second["events"]) == (1, 2, 1200)
    assert alignflow.load(JOB).fingerprint == second["fingerprint"]
    scores = project.json("compare", JOB)["scores"]
    assert scores["old_model_on_old_data"]["density"] == pytest.approx(463.741, abs=1e-3)
    assert "old model on new data" in project.invoke("compare", JOB).stdout
    assert scores["old_model_on_new_data"]["events"] == 1200
