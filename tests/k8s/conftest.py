"""The manifests as kustomize renders them, and the pods that they lead to."""

import subprocess

import pytest
import yaml

from servers import ROOT, program


@pytest.fixture(scope="session")
def render():
    def rendered(folder):
        command = [program("kubectl"), "kustomize", ROOT / "k8s" / folder]
        return list(yaml.safe_load_all(subprocess.check_output(command)))

    return rendered


@pytest.fixture(scope="session")
def pods_of():
    """Pod templates by name. Dask's come from its operator's code, with what that adds."""
    from dask_kubernetes.operator.controller import controller

    def pods(manifests):
        owners = {}
        for manifest in manifests:
            name, spec = manifest["metadata"]["name"], manifest.get("spec", {})
            if "template" in spec:
                owners[name] = manifest
            elif manifest["kind"] == "DaskCluster":
                owners["scheduler"] = controller.build_scheduler_deployment_spec(
                    name, spec["scheduler"]["spec"], {}, {}
                )
                owners["worker"] = controller.build_worker_deployment_spec(
                    f"{name}-default", "alignflow", name, "0", spec["worker"]["spec"], {}, {}
                )
        return {name: owner["spec"]["template"] for name, owner in owners.items()}

    return pods
