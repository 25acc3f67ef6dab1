"""Thousands of pretend workload clusters behind one TLS port, for the benchmark and nothing else.

Each is a path prefix. It answers after a fixed latency, keeps only what the controller reads back, calls
every workload healthy, and holds watches open without events. It validates nothing.
"""

import asyncio
import ssl
import sys
import time
from collections import defaultdict
from itertools import count
from typing import cast
from urllib.parse import parse_qsl

import orjson
import uvloop

from reconciler.api import names
from reconciler.api.encoding import Json

LATENCY = 0.05

_KINDS = {
    "/api/v1": ("ConfigMap", "Secret", "Service", "ServiceAccount"),
    "/apis/apps/v1": ("Deployment",),
    "/apis/rbac.authorization.k8s.io/v1": ("Role", "RoleBinding"),
}
_DISCOVERY = {
    path: orjson.dumps(
        {"resources": [{"kind": k, "name": f"{k.lower()}s", "namespaced": True} for k in kinds]}
    )
    for path, kinds in _KINDS.items()
}
_ALWAYS = ("/api/v1/namespaces/default/services/kubernetes", "/api/v1/namespaces/kube-system")
_HEALTHY = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
_FIELDS = {
    "f:metadata": {"f:labels": {f"f:{names.OWNER_LABEL}": {}}},
    "f:spec": {f"f:field{n}": {} for n in range(12)},
}
_MANAGED = [
    {
        "manager": names.FIELD_MANAGER,
        "operation": "Apply",
        "time": "2025-01-01T00:00:00Z",
        "fieldsV1": _FIELDS,
    }
]

Stored = tuple[str, str, int, str, Json | None]
"""An object's namespace, owner, version and UID; and a Secret's data."""


class World:
    def __init__(self) -> None:
        self.objects: dict[tuple[str, str], dict[str, Stored]] = defaultdict(dict)
        self.versions = count(2)
        self.hanging: set[str] = set()
        self.stuck: list[asyncio.Transport] = []
        self.writes = self.watches = 0
        self.images: dict[str, set[str]] = defaultdict(set)
        self.live_at: dict[str, float] = {}

    def control(self, order: Json) -> Json:
        self.hanging = set(order.get("hang", self.hanging))
        while self.stuck and not self.hanging:  # As a server does that is started again.
            self.stuck.pop().abort()
        for key in [key for key in self.objects if key[0] in order["forget"]] if "forget" in order else ():
            del self.objects[key]
        if copies := order.get("copy"):
            originals = [
                (plural, objects) for (name, plural), objects in self.objects.items() if name == "c0"
            ]
            self.objects.update(
                {(name, plural): dict(objects) for name in copies for plural, objects in originals}
            )
        image = order.get("image", "")
        totals = {"writes": self.writes, "watches": self.watches}
        return totals | {"clusters": len(self.images[image]), "at": self.live_at.get(image)}

    def _shown(self, plural: str, name: str, stored: Stored, whole: bool) -> Json:
        namespace, owner, version, uid, data = stored
        label = names.LEDGER_LABEL if plural == "secrets" else names.OWNER_LABEL
        metadata = {
            "name": name,
            "namespace": namespace,
            "uid": uid,
            "resourceVersion": str(version),
            "generation": 1,
        }
        obj: Json = {"metadata": metadata | {"labels": {label: owner}, "managedFields": _MANAGED}}
        return (
            obj | ({"data": data} if plural == "secrets" else {"spec": {}, "status": _HEALTHY})
            if whole
            else obj
        )

    def _write(self, cluster: str, namespace: str, plural: str, body: Json) -> tuple[int, Json]:
        metadata, objects = body["metadata"], self.objects[cluster, plural]
        old, expected = objects.get(metadata["name"]), metadata.get("resourceVersion")
        if old and expected is not None and expected != str(old[2]):
            return 409, {"reason": "Conflict"}
        version = next(self.versions)
        owner = sys.intern(next(iter(metadata["labels"].values())))
        uid = old[3] if old else f"{version:036d}"
        objects[metadata["name"]] = (
            namespace,
            owner,
            version,
            uid,
            body["data"] if plural == "secrets" else None,
        )
        self.writes += 1
        if plural == "deployments":
            image = body["spec"]["template"]["spec"]["containers"][0]["image"]
            if cluster not in self.images[image]:
                self.images[image].add(cluster)
                self.live_at[image] = time.time() + LATENCY / 2
        return 200, self._shown(plural, metadata["name"], objects[metadata["name"]], False)

    def answer(
        self, cluster: str, method: str, path: str, query: dict[str, str], body: bytes, whole: bool
    ) -> tuple[int, Json]:
        if path in _ALWAYS:
            return 200, {"metadata": {"uid": "the same everywhere, so that a copied ledger counts"}}
        parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
        namespace, parts = (sys.intern(parts[1]), parts[2:]) if parts[0] == "namespaces" else ("", parts)
        plural, objects = parts[0], self.objects[cluster, parts[0]]
        if method == "DELETE":
            objects.pop(parts[1], None)
            return 200, {"kind": "Status"}
        if method != "GET":
            return self._write(cluster, namespace, plural, orjson.loads(body))
        if len(parts) == 2:
            return (
                (200, self._shown(plural, parts[1], objects[parts[1]], whole))
                if parts[1] in objects
                else (404, {})
            )
        label, _, owner = query.get("labelSelector", "").partition("=")
        chosen = objects.items() if label in (names.OWNER_LABEL, names.LEDGER_LABEL) else {}.items()
        items = [
            self._shown(plural, name, stored, False) for name, stored in chosen if owner in ("", stored[1])
        ]
        return 200, {"metadata": {"resourceVersion": "1"}, "items": items}


class Connection(asyncio.Protocol):
    def __init__(self, world: World) -> None:
        self._world = world
        self._buffer = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, ended, rest = self._buffer.partition(b"\r\n\r\n")
        length = int(head.partition(b"Content-Length: ")[2].partition(b"\r\n")[0] or 0) if ended else 0
        if ended and len(rest) >= length:
            self._buffer = rest[length:]
            self._serve(head, rest[:length])

    def _serve(self, head: bytes, body: bytes) -> None:
        method, target, _ = head.partition(b"\r\n")[0].decode().split(" ")
        _, cluster, rest = target.split("/", 2)
        path, _, query_text = f"/{rest}".partition("?")
        world, query, later = self._world, dict(parse_qsl(query_text)), asyncio.get_running_loop().call_later
        if cluster == "control":
            self._reply(200, orjson.dumps(world.control(orjson.loads(body))))
        elif cluster in world.hanging:
            world.stuck.append(self._transport)
        elif "watch" in query:
            world.watches += 1
            self._send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            later(int(query["timeoutSeconds"]), self._send, b"0\r\n\r\n")
        elif path in _DISCOVERY:
            later(LATENCY, self._reply, 200, _DISCOVERY[path])
        else:
            status, reply = world.answer(
                cluster, method, path, query, body, b"PartialObjectMetadata" not in head
            )
            later(LATENCY, self._reply, status, orjson.dumps(reply))

    def _reply(self, status: int, body: bytes) -> None:
        self._send(
            b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
            % (status, len(body), body)
        )

    def _send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)


async def serve(pem: str) -> None:
    context, world = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), World()
    context.load_cert_chain(pem)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(world), "127.0.0.1", 0, ssl=context, backlog=8192)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
