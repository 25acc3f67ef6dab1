"""Runs passes of the sync engine in the test's own process, which makes many small cases cheap."""

from contextlib import asynccontextmanager

from reconciler.api.sets import SetRef
from reconciler.api.spec import SetSpec
from reconciler.kube import kubeconfig
from reconciler.kube.client import Client
from reconciler.kube.discovery import Discovery
from reconciler.sources.render import Renderer
from reconciler.sources.revision import Revision, Shape, Source, SourceInfo
from reconciler.sources.values import ClusterValues
from reconciler.sync.execute.cluster_writer import ClusterWriter
from reconciler.sync.execute.prepare import prepare
from reconciler.sync.execute.run import execute, start
from reconciler.sync.ledger.model import Identity
from reconciler.sync.ledger.store import LedgerStore
from reconciler.sync.plan.options import Options
from reconciler.sync.state.between_passes import Memory
from reconciler.sync.state.connection import Connection
from tests.harness.manifests import to_yaml


class NoPeers:
    def exists(self, ref):
        return True

    def is_restricted(self, ref):
        return False

    async def pending_owner(self, key, others):
        return None


class Engine:
    def __init__(self, connection, namespace):
        self._connection = connection
        self._namespace = namespace
        self.revision = ""
        """That of the last pass."""

    async def sync(self, name, *objects, undone=(), **spec):
        """One pass of a set of these objects, as by a controller that has just started. Gives its outcome."""
        spec = SetSpec.model_validate({"clusterSelector": {}, "strategy": "UpgradeOnChange", **spec})
        source = Source(
            SourceInfo(kind="ConfigMap", name=name, hash=str(hash(text := to_yaml(*objects)))),
            {"manifests.yaml": text.encode()},
        )
        shape = Shape(target_namespace=self._namespace, ignore_differences=spec.ignore_differences)
        rendering = await Renderer(Revision(shape, (source,))).render(ClusterValues(), {})
        ref = SetRef("AddonSet", self._namespace, name)
        self.revision, ledgers = rendering.revision.id, self._connection.ledgers
        options = Options.of(ref, spec, identity=Identity(ledgers.cluster, "home"), undone=frozenset(undone))
        access = self._connection.access(options.user)
        ctx = await prepare(access, options, ledgers.open(ref), NoPeers(), Memory(), rendering)
        return await execute(ctx, ClusterWriter(ctx), start(ctx))


@asynccontextmanager
async def engine(cluster):
    async with Client(kubeconfig.from_secret(cluster.kubeconfig_text.encode())) as client:
        ledgers = LedgerStore(client, f"tests/{cluster.name}", "home")
        await ledgers.refresh()
        yield Engine(Connection(client, Discovery(client), ledgers), cluster.namespace)
