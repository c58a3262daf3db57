import itertools
import json
import os
import subprocess

from segmented import segmented_table

import alignflow
from alignflow.flows.job_file import read_job

from servers import free_port, program, running, wait_for


def command_line(*arguments, cwd=None, **env):
    """Run alignflow as a user would who has set only `env` for Prefect."""
    bare = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    command = [program("alignflow"), *arguments]
    return subprocess.run(command, cwd=cwd, env=bare | env, capture_output=True, text=True)


def test_a_scheduled_job_is_new_then_unchanged_then_new(prefect_server, project, tmp_path):
    from prefect.client.orchestration import get_client

    def outcomes():
        finished = [bar for bar in project.artifacts("progress") if bar.data == 100]
        return [text for text, _ in itertools.groupby(bar.description for bar in finished)]

    project.configure(schedule="1s")
    command = ["alignflow", "schedule", project.file]
    env = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with running(command, tmp_path / "log", env=env, cwd="/"):
        wait_for(lambda: len(outcomes()) >= 2, pause=0.5)
        project.write(segmented_table(seed=1))
        wait_for(lambda: len(outcomes()) >= 3, pause=0.5)
    assert outcomes()[:3] == ["new: version 1", "unchanged: version 1", "new: version 2"]

    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(f"alignflow-job/{read_job(project.file).name}")
        runs = [client.read_flow_run(bar.flow_run_id) for bar in project.artifacts("progress")]
        client.delete_deployment(deployment.id)
    assert {run.deployment_id for run in runs} == {deployment.id}
    assert all(one.end_time <= following.start_time for one, following in itertools.pairwise(runs))


def test_the_demo_needs_no_server_and_leaves_only_its_run(tmp_path):
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    home.mkdir(), temporary.mkdir()
    places = {"PREFECT_HOME": str(home), "TMPDIR": str(temporary)}
    result = command_line("demo", "--json", cwd=tmp_path, **places)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["test"]["density"] > 0
    assert alignflow.load(tmp_path / "demo-run").fingerprint == summary["fingerprint"]
    assert "Path stacks" in (tmp_path / "demo-run/report.html").read_text()
    assert not [*home.iterdir(), *temporary.glob("alignflow*")]


def test_a_configured_server_that_is_down_is_reported_without_its_password(project):
    address = f"127.0.0.1:{free_port()}/api"
    result = command_line("run", project.file, PREFECT_API_URL=f"http://me:secret@{address}")
    assert result.returncode == 2
    assert result.stderr.startswith(f"Error: Cannot use the Prefect server at http://{address}.")


def test_scheduling_needs_a_schedule(project):
    result = project.invoke("schedule", project.file)
    assert (result.exit_code, "has no schedule" in result.stderr) == (2, True)
