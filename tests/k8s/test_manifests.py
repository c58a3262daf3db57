"""Every manifest against a real kube-apiserver that has the Dask operator's definitions."""

import importlib.resources
import itertools
import json
import subprocess

import pytest

from servers import free_port, listening, program, running

FOLDERS = ["base", "overlays/example"]
DRY_RUN = ["apply", "--server-side", "--dry-run=server", "--validate=strict"]


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    """A function that runs kubectl against a new server."""
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peer, port = free_port(), free_port(), free_port()
    key, tokens = folder / "key.pem", folder / "tokens.csv"
    subprocess.run([program("openssl"), "genrsa", "-out", key], check=True, capture_output=True)
    tokens.write_text("dummy-token,admin,admin,system:masters\n")
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{store}",
        f"--advertise-client-urls=http://127.0.0.1:{store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    ]
    server = [
        "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=https://issuer.invalid",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    connection = [
        "--kubeconfig=/dev/null",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder}/apiserver.crt",
        f"--cache-dir={folder}/cache",
        "--token=dummy-token",
        "--namespace=alignflow",
    ]

    def kubectl(*arguments, items=None, check=True):
        result = subprocess.run(
            [program("kubectl"), *connection, *arguments, *["--filename=-"] * bool(items)],
            input="\n".join(map(json.dumps, items or [])),
            capture_output=True,
            text=True,
        )
        assert not (check and (result.returncode or result.stderr)), result.stderr
        return result

    def ready():
        return listening(port) and kubectl("get", "--raw=/readyz", check=False).stdout == "ok"

    with (
        running(etcd, folder / "etcd.log", lambda: listening(store)),
        running(server, folder / "server.log", ready),
    ):
        yield kubectl


@pytest.fixture(scope="module")
def kubectl(api_server, render):
    """The same, once the server holds what a dry run cannot create for itself."""
    chart = "operator/deployment/helm/dask-kubernetes-operator"
    definitions = importlib.resources.files("dask_kubernetes") / chart / "crds"
    api_server("create", f"--filename={definitions}", check=False).check_returncode()
    api_server("wait", "--for=condition=Established", "crd", "--all")
    kinds = {"Namespace", "ServiceAccount", "Role", "RoleBinding"}
    api_server(
        "apply",
        "--server-side",
        items=[item for item in render("overlays/example") if item["kind"] in kinds],
    )
    return api_server


def as_pod(name, template):
    spec = template["spec"]
    volumes = {volume["name"] for volume in spec["volumes"]}
    mounts = {mount["name"] for mount in spec["containers"][0]["volumeMounts"]}
    # A StatefulSet gives its pod a volume for each claim.
    claims = [
        {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
        for claim in (mounts - volumes) & {"database"}
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": template["metadata"]["labels"]},
        "spec": spec | {"volumes": spec["volumes"] + claims},
    }


@pytest.mark.parametrize("folder", FOLDERS)
def test_manifests_and_their_pods_pass_a_strict_dry_run(kubectl, render, pods_of, folder):
    manifests = render(folder)
    pods = [as_pod(*named) for named in pods_of(manifests).items()]
    assert len(pods) == 5
    accepted = kubectl(*DRY_RUN, items=manifests + pods).stdout
    assert accepted.count("server dry run") == len(manifests + pods)


def test_the_dry_run_refuses_unknown_fields_and_privileged_pods(kubectl, render, pods_of):
    manifests = render("base")
    pod = as_pod("worker", pods_of(manifests)["worker"])
    pod["spec"]["securityContext"]["runAsUser"] = 0
    cluster = next(item for item in manifests if item["kind"] == "DaskCluster")
    cluster["spec"]["worker"]["replica"] = 3
    complaints = kubectl(*DRY_RUN, items=[cluster, pod], check=False).stderr
    assert ".spec.worker.replica" in complaints
    assert "violates PodSecurity" in complaints


@pytest.mark.parametrize(
    ("who", "action", "answer"),
    [
        ("pod", "list pods", "no"),
        ("pod", "get secrets", "no"),
        ("viewer", "get pods --subresource=log", "yes"),
        ("viewer", "create pods/prefect-0 --subresource=portforward", "yes"),
        ("viewer", "create pods/alignflow-scheduler --subresource=portforward", "no"),
        ("viewer", "create pods --subresource=exec", "no"),
        ("viewer", "get secrets", "no"),
    ],
)
def test_roles_grant_no_more_than_is_needed(kubectl, who, action, answer):
    identity = {
        "pod": ["--as=system:serviceaccount:alignflow:alignflow"],
        "viewer": ["--as=someone", "--as-group=data-science"],
    }[who]
    assert kubectl("auth", "can-i", *action.split(), *identity, check=False).stdout == f"{answer}\n"


@pytest.mark.parametrize("folder", FOLDERS)
def test_pods_are_read_only_with_guaranteed_memory_and_no_secrets(render, pods_of, folder):
    manifests = render(folder)
    assert "Secret" not in {item["kind"] for item in manifests}
    for pod in pods_of(manifests).values():
        (container,) = pod["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        resources = container["resources"]
        assert resources["requests"]["memory"] == resources["limits"]["memory"]


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "NotIn" for expression in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and not any(
        labels.get(expression["key"]) in expression["values"] for expression in expressions
    )


def admits(policies, direction, pod, peer, port):
    """Whether `pod`'s policies let it talk with `peer`, another pod of its namespace."""
    policies = [
        policy
        for policy in policies
        if direction.title() in policy["policyTypes"] and selects(policy["podSelector"], pod)
    ]
    return not policies or any(
        any(allowed["port"] == port for allowed in rule.get("ports", [{"port": port}]))
        and any(
            "namespaceSelector" not in party and selects(party["podSelector"], peer)
            for party in rule.get("from") or rule.get("to") or [{"podSelector": {}}]
        )
        for policy in policies
        for rule in policy.get(direction, [])
    )


@pytest.mark.parametrize("folder", FOLDERS)
def test_network_policies_open_only_the_paths_in_use(render, pods_of, folder):
    manifests = render(folder)
    policies = [item["spec"] for item in manifests if item["kind"] == "NetworkPolicy"]
    labels = {name: pod["metadata"]["labels"] for name, pod in pods_of(manifests).items()}
    labels["stranger"] = {}
    services = [("prefect", 4200), ("scheduler", 8786), ("scheduler", 8787), ("worker", 40_000)]
    paths = {
        (source, target, port)
        for source, (target, port) in itertools.product(labels, services)
        if admits(policies, "egress", labels[source], labels[target], port)
        and admits(policies, "ingress", labels[target], labels[source], port)
    }
    clients, dask = ["alignflow-once", "alignflow-schedule"], ["scheduler", "worker"]
    assert paths == {
        *((client, *service) for client in clients for service in services[:2]),
        *((member, *service) for member in dask for service in services[1:]),
    }
