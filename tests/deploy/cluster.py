"""A real Kubernetes API server with no nodes, in a network of its own.

kubectl and helm run in that network, with none of the user's variables, so they can reach no other.
"""

import base64
import itertools
import json
import os
import secrets
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trustme

from tests.deploy.network import private_network
from tests.expect import eventually

CHART = Path(__file__).parents[2] / "deploy/chart"

_ETCD = """
    --data-dir=etcd --listen-peer-urls=http://127.0.0.1:2380
    --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
"""
_API_SERVER = """
    --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
    --secure-port=6443 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
    --tls-cert-file=server.crt --tls-private-key-file=server.key --cert-dir=.
    --service-account-issuer=https://localhost --service-account-key-file=server.key
    --service-account-signing-key-file=server.key --token-auth-file=tokens.csv
    --authorization-mode=RBAC --anonymous-auth=false
"""


class Cluster:
    def __init__(self, network, folder):
        self._network = network
        self._names = (f"test-{number}" for number in itertools.count())
        self._variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }

    def run(self, *command, **options):
        return self._network.run(*command, env=self._variables, **options)

    def create(self, kind, metadata, **fields):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
        self.run("kubectl", "create", "--filename=-", input=json.dumps(manifest))

    def new_namespace(self):
        name = next(self._names)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("Namespace", {"name": name, "labels": labels})
        return Namespace(self, name)


class Namespace:
    """Under the restricted Pod Security level, with room for a release named envwire."""

    def __init__(self, cluster, name):
        self.name = name
        self._cluster = cluster

    def kubectl(self, *arguments, **options):
        return self._cluster.run("kubectl", "--namespace", self.name, *arguments, **options)

    def helm(self, *arguments, **options):
        return self._cluster.run("helm", "--namespace", self.name, *arguments, **options)

    def chart(self, verb, values, *flags, release="envwire", **options):
        """Install, upgrade or template the chart."""
        values = json.dumps({"image": {"repository": "envwire"}} | values)
        return self.helm(verb, release, CHART, "--values=-", *flags, input=values, **options)

    def get(self, kinds):
        """Give the objects by `Kind/name`."""
        items = json.loads(self.kubectl("get", kinds, "--output=json").stdout)["items"]
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in items}

    def add_secret(self, name, files):
        self._cluster.create("Secret", {"name": name, "namespace": self.name}, stringData=files)
        return {"existingSecret": name}

    def secrets(self):
        return {
            secret["metadata"]["name"]: {k: base64.b64decode(v) for k, v in secret["data"].items()}
            for secret in self.get("secrets").values()
        }


@contextmanager
def api_server(folder, require):
    for program in ("etcd", "kube-apiserver", "kubectl", "helm"):
        require(program)
    _write_credentials(folder)
    with ExitStack() as stack:
        network = stack.enter_context(private_network(require))
        log = stack.enter_context((folder / "log").open("w"))
        options = {"cwd": folder, "stderr": log, "env": {"PATH": os.environ["PATH"]}}
        processes = [
            stack.enter_context(network.running(program, *flags.split(), **options))
            for program, flags in (("etcd", _ETCD), ("kube-apiserver", _API_SERVER))
        ]
        cluster = Cluster(network, folder)

        def is_ready():
            assert all(each.poll() is None for each in processes), (folder / "log").read_text()
            return cluster.run("kubectl", "get", "--raw=/readyz", check=False).stdout == "ok"

        eventually(is_ready, 110)
        yield cluster


def _write_credentials(folder):
    authority, token = trustme.CA(), secrets.token_hex()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.crt")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": "ca.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(config))
