import json

import pyarrow.csv
import pytest
from click.testing import CliRunner
from segmented import CLASSIC, segmented_table

from alignflow.cli import main
from alignflow.flows.job_file import read_job


class Project:
    """A folder with a job file and its data."""

    def __init__(self, folder):
        self.file, self.data, self.out = folder / "job.toml", folder / "in.csv", folder / "models"
        self.configure()
        self.write(segmented_table())

    def configure(self, **keys):
        keys = {"data": "in.csv", "out": "models", "classic": CLASSIC, "workers": 1} | keys
        self.file.write_text("".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys))

    def write(self, table):
        pyarrow.csv.write_csv(table, draft := self.data.with_suffix(".part"))
        draft.replace(self.data)

    def invoke(self, *arguments):
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)

    def json(self, *arguments):
        result = self.invoke(*arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def run(self):
        outcome = self.json("run", self.file)
        return outcome["status"], outcome["version"]

    def artifacts(self, kind):
        """The job's artifacts of one kind in Prefect, oldest first."""
        from prefect.client.orchestration import get_client
        from prefect.client.schemas.filters import ArtifactFilter

        wanted = ArtifactFilter(key={"any_": [f"{read_job(self.file).name}-{kind}"]})
        with get_client(sync_client=True) as client:
            return sorted(client.read_artifacts(artifact_filter=wanted), key=lambda a: a.created)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
