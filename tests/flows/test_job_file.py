from datetime import timedelta

import pytest

from alignflow.errors import InputError
from alignflow.flows.job_file import read_job

from servers import ROOT

BASIC = 'data = "in.csv"\nout = "models"\n'


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "job.toml").write_bytes(text.encode(encoding))
        return read_job(tmp_path / "job.toml")

    return write_and_read


def test_keys_are_long_options_and_paths_start_from_the_file(read, tmp_path):
    options = 'max-fuds = 15\nignore = "id"\nvar = ["a", "b"]\ntype = "a=text"\nlabels = "../y"\n'
    job = read((BASIC + options).replace("\n", "\r\n"), "utf-8-sig")
    assert (job.data, job.out) == (str(tmp_path / "in.csv"), str(tmp_path / "models"))
    assert (job.settings.limits, job.settings.var) == ({"max_fuds": 15}, ("a", "b"))
    reading = job.settings.reading
    assert (reading.ignore, reading.types) == (("id",), ("a=text",))
    assert reading.labels == str(tmp_path.parent / "y")


def test_jobs_with_different_outputs_get_different_names(read):
    assert read(BASIC).name != read(BASIC.replace("models", "other/models")).name


@pytest.mark.parametrize(
    ("written", "seconds"), [("90", 90), ('"90"', 90), ('"6h"', 21_600), ('"30 minutes"', 1800)]
)
def test_intervals(read, written, seconds):
    assert read(f"{BASIC}schedule = {written}").timetable().interval == timedelta(seconds=seconds)


def test_cron(read):
    schedule = read(f'{BASIC}schedule = "0 2 * * 1-5"\ntimezone = "Asia/Tokyo"').timetable()
    assert (schedule.cron, schedule.timezone) == ("0 2 * * 1-5", "Asia/Tokyo")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASIC + "max_fud = 3", "no key 'max_fud'. Did you mean 'max_fuds'"),
        (BASIC + "shedule = 3", "Did you mean 'schedule'"),
        (BASIC + "[job]\nseed = 3", r"remove the line \[job\]"),
        (BASIC + "max_fuds = 1\nmax-fuds = 2", "given twice"),
        (BASIC + 'as_is = "no"', "as_is is 'no': give a valid boolean"),
        (BASIC + 'workers = "2"', "give a valid integer"),
        (BASIC + "keep = 3", "use keep_versions"),
        (BASIC + "keep_versions = 0", "from 1"),
        (BASIC + "max_layers = 0", "max-layers is 0"),
        (BASIC + 'schedule = "61 * * * *"', "give a cron expression"),
        (BASIC + 'schedule = "nightly"', "give a cron expression"),
        (BASIC + "schedule = -5", "give a cron expression"),
        (BASIC + 'schedule = 60\ntimezone = "Mars"', "timezone is 'Mars'"),
        (BASIC + "label = y", r"not TOML.*line 3"),
        ('data = "."\nout = "models"', "`out` is inside `data`"),
        ('data = "in.csv"\nout = ""', "out is empty"),
        ('data = "in.csv"\nout = "job.toml"', "is a file"),
        ("", "'data' is missing"),
    ],
)
def test_faults_name_the_file_and_the_remedy(read, text, message):
    with pytest.raises(InputError, match=rf"job\.toml.*{message}"):
        read(text)


@pytest.mark.parametrize("folder", ["base", "overlays/example"])
def test_the_kubernetes_job_files_are_valid(folder):
    assert read_job(ROOT / "k8s" / folder / "job.toml").timetable().cron


def test_a_message_that_quotes_a_value_leaves_out_its_credentials(tmp_path):
    (tmp_path / "job.toml").write_text('out = "o"\ndata = ["https://me:secret@host/a?sig=secret"]')
    with pytest.raises(InputError, match="https://host/a") as refusal:
        read_job(tmp_path / "job.toml")
    assert "secret" not in str(refusal.value)
