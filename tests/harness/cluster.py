"""One cluster as one test sees it: a client whose default namespace is the test's own."""

from functools import cached_property

import yaml

from reconciler.sandbox import seed
from tests.harness.audit import Audit
from tests.harness.client import Client
from tests.harness.programs import program, run
from tests.harness.waits import eventually

LEDGER_LABEL = "addonset.dev/ledger"
RENDERING_LABEL = "addonset.dev/rendering"


class Cluster(Client):
    def __init__(self, plane, connection, name, namespace, *, private=False):
        super().__init__(connection, namespace)
        self.plane = plane
        self.name = name
        self.private = private
        self.audit = Audit(plane.audit_log)
        if plane.running:
            self._create_namespace()

    def __repr__(self):
        return f"<cluster {self.name}>"

    @property
    def kubeconfig_text(self):
        """An administrator's, with a client certificate. `plane` makes those of tokens and other users."""
        return self.plane.kubeconfig.read_text()

    @cached_property
    def kubeconfig(self):
        """The path of an administrator's kubeconfig whose context names the test's namespace."""
        config = yaml.safe_load(self.kubeconfig_text)
        config["contexts"][0]["context"]["namespace"] = self.namespace
        path = self.plane.folder / f"{self.namespace}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def kubectl(self, *args, input=None, check=True):
        """Returns the finished process."""
        __tracebackhide__ = True
        env = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.plane.folder / "kubectl")}
        return run([program("kubectl"), *args], env=env, input=input, check=check)

    def ledgers(self):
        return self.list("Secret", "kube-system", labels=LEDGER_LABEL)

    def delete_ledgers(self):
        """With the charts' saved renderings that lie beside them."""
        for label in (LEDGER_LABEL, RENDERING_LABEL, "addonset.dev/release"):
            self.request("DELETE", "/api/v1/namespaces/kube-system/secrets", params={"labelSelector": label})

    def add_node(self, name=seed.NODE, labels=None):
        self._require_private("given a node")
        return self.apply(seed.node(name, labels))

    def stop(self):
        self._require_private("stopped")
        self.plane.stop()

    def start(self):
        self.plane.start()
        self._create_namespace()

    def restart(self):
        self.stop()
        self.start()

    def rebuild(self):
        """Empty storage but for the test's namespace, under the same address and credentials."""
        self._require_private("rebuilt")
        self.plane.rebuild()
        self._create_namespace()

    def _require_private(self, what):
        if not self.private:
            raise RuntimeError(
                f"Later tests share {self.name}, so it cannot be {what}. Use fleet.fresh_cluster()."
            )

    def _create_namespace(self):
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        if self.plane.controllers:
            eventually(lambda: self.get("ServiceAccount", "default"))
