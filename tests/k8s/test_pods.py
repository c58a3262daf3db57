"""The example's containers as local processes, with their exact commands and environment.

They share a network that has only loopback, where every service's name leads to 127.0.0.1.
Each sees a read-only root that holds Python and the package, and its own volumes.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.csv
import pytest
from dask.utils import parse_bytes
from segmented import segmented_table

from servers import ROOT, minio_settings, program, running, wait_for

SECRETS = {
    "alignflow-prefect": {"auth": "admin:dummy-password"},
    "alignflow-storage": {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy-key"},
}
HOSTS = (
    "127.0.0.1 localhost prefect minio.storage alignflow-scheduler "
    "alignflow-scheduler.alignflow.svc.cluster.local\n"
)


class Node:
    """Does a kubelet's work for containers that have no image."""

    def __init__(self, manifests, pods, folder, stack):
        self.pods, self.folder, self.stack = pods, folder, stack
        self.config = {m["metadata"]["name"]: m["data"] for m in manifests if "data" in m}
        (folder / "hosts").write_text(HOSTS)
        script = f"ip link set lo up && touch {folder}/network && sleep infinity"
        command = ["unshare", "--net", "sh", "-c", script]
        holder = stack.enter_context(running(command, folder / "log", (folder / "network").exists))
        self.network = [program("nsenter"), f"--net=/proc/{holder.pid}/ns/net"]

    def environment(self, container):
        image = (ROOT / "k8s/Dockerfile").read_text()
        env = dict(re.findall(r"^ENV (\w+)=(.*)$", image, re.MULTILINE))
        env["PATH"] = f"{sys.prefix}/bin:/usr/bin"
        for source in container.get("envFrom", []):
            ((kind, reference),) = source.items()
            env |= (SECRETS if kind == "secretRef" else self.config)[reference["name"]]
        for entry in container.get("env", []):
            match entry.get("valueFrom"):
                case None:
                    value = entry["value"]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    value = SECRETS[name][key]
                case {"fieldRef": {"fieldPath": "status.podIP"}}:
                    value = "127.0.0.1"
                case {"resourceFieldRef": {"resource": resource}}:
                    group, name = resource.split(".")
                    value = str(parse_bytes(container["resources"][group][name]))
                case source:
                    pytest.fail(f"cannot stand in for {source}")
            env[entry["name"]] = value
        return env

    def mounts(self, name):
        spec = self.pods[name]["spec"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in spec["containers"][0]["volumeMounts"]:
            source = self.folder / name / mount["name"]
            source.mkdir(parents=True, exist_ok=True)
            os.chown(source, 0, spec["securityContext"]["fsGroup"])
            source.chmod(0o2775)
            if config := volumes.get(mount["name"], {}).get("configMap"):
                for file, text in self.config[config["name"]].items():
                    (source / file).write_text(text)
            yield "--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]

    def command(self, name, instead=None):
        """What runs a pod's container, or another command in it."""
        spec = self.pods[name]["spec"]
        (container,), user = spec["containers"], spec["securityContext"]
        env = self.environment(container)
        image = ["/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, ROOT]
        mounts = [*self.mounts(name), *(("--ro-bind-try", path, path) for path in image)]
        mounts.append(("--ro-bind", self.folder / "hosts", "/etc/hosts"))
        sandbox = [program("bwrap"), "--proc", "/proc", "--dev", "/dev", "--chdir", "/tmp"]
        sandbox += ["--perms", "1777", "--tmpfs", "/dev/shm"]
        for kind, source, target in mounts:
            sandbox += ["--dir", Path(target).parent, kind, source, target]
        words = [re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], w) for w in container["command"]]
        return [
            *(*self.network, *sandbox, "--remount-ro", "/", "setpriv", "--no-new-privs"),
            *(f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}", "--clear-groups"),
            *("env", "-i", *(f"{key}={value}" for key, value in env.items())),
            *(instead or words),
        ]

    def start(self, name):
        log = self.folder / f"{name}.log"
        self.stack.enter_context(running(self.command(name), log))
        return log

    def execute(self, name, *instead):
        result = subprocess.run(self.command(name, instead), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def probe(self, name):
        """Wait until each of a pod's probes succeeds."""
        (container,) = self.pods[name]["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        for probe in (value["httpGet"] for key, value in container.items() if "Probe" in key):
            self.fetch(f"http://127.0.0.1:{ports[probe['port']]}{probe['path']}")

    def fetch(self, url):
        retry = ["--retry", "120", "--retry-delay", "1", "--retry-connrefused"]
        return subprocess.check_output([*self.network, program("curl"), "-fs", *retry, url])


@pytest.fixture
def node(render, pods_of, tmp_path):
    if os.geteuid() or subprocess.run([program("unshare"), "--net", "true"]).returncode:
        pytest.skip("needs root, to make namespaces and to become the pods' user")
    manifests = render("overlays/example")
    with ExitStack() as stack:
        yield Node(manifests, pods_of(manifests), tmp_path, stack)


def start_storage(node):
    """Start the S3 server that the example expects, and put the job's data there."""
    env = node.environment(node.pods["worker"]["spec"]["containers"][0])
    address = f"127.0.0.1:{urlsplit(env['AWS_ENDPOINT_URL']).port}"
    command = [*node.network, program("minio"), "server", node.folder / "s3", "--address", address]
    settings = minio_settings(env, node.folder)
    node.stack.enter_context(running(command, node.folder / "minio.log", env=settings))
    node.fetch(f"http://{address}/minio/health/cluster")
    (job,) = (
        tomllib.loads(data["job.toml"]) for data in node.config.values() if "job.toml" in data
    )
    pyarrow.csv.write_csv(segmented_table(), node.folder / "worker/tmp/part.csv")
    upload = (
        f"import s3fs; s3 = s3fs.S3FileSystem(); s3.mkdir({urlsplit(job['data']).netloc!r}); "
        f"s3.put_file('/tmp/part.csv', '{job['data']}/part.csv')"
    )
    node.execute("worker", "python", "-c", upload)
    return job


@pytest.mark.slow
def test_the_containers_complete_a_job(node):
    for name in ("prefect", "scheduler"):
        node.start(name)
    worker_log = node.start("worker")
    job = start_storage(node)
    node.probe("scheduler")
    node.probe("prefect")
    assert b"<html" in node.fetch("http://127.0.0.1:4200/")

    schedule_log = node.start("alignflow-schedule")
    outcome = json.loads(node.execute("alignflow-once"))
    assert (outcome["status"], outcome["run"]) == ("new", f"{job['out']}/versions/000001")
    assert outcome["fuds"] > 0
    wait_for(lambda: job["schedule"] in schedule_log.read_text())

    assert re.search(r"Threads: +2\n.*Memory: +8.00 GiB", worker_log.read_text())
    assert any((node.folder / "worker/tmp/numba").rglob("*.nbc"))
    assert (node.folder / "prefect/database/prefect.db").stat().st_uid == 10001
    check = f"id -u; ! touch {ROOT}/alignflow/written 2>&1"
    assert re.match(r"10001\n.*Read-only", node.execute("worker", "sh", "-c", check))
