"""A real Prometheus on loopback, which scrapes gauges that the test sets.

    with PrometheusServer(tmp_path / "prometheus") as prometheus:
        prometheus.set("drops", 0, cluster=first.name)     # returns once a query sees the value
        check = prometheus.check("drops", 'drops{cluster="${CLUSTER_NAME}"}', max=5, interval="1s")
        fleet.addonset("web", rollout={"checks": [check]})
        prometheus.set("drops", 9, cluster=first.name)
        prometheus.remove("drops", cluster=first.name)      # the query then finds no data
        prometheus.stop(); prometheus.start()               # connections are refused in between

Queries to `url` pass through a `WebServer`, with its `tls`, `login`, `requests` and `intercept`.
Starting takes some seconds, so share one between the tests of a module, and `reset()` it.
"""

import http.client
import json
import math
import socket
from urllib.parse import parse_qs, urlencode

from prometheus_client.utils import floatToGoString

from reconciler.sandbox.processes import ProcessGroup
from tests.harness.programs import program
from tests.harness.waits import eventually
from tests.harness.webserver import Response, WebServer

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class _Exporter(WebServer):
    def __init__(self, folder):
        self.gauges = {}
        super().__init__(folder)

    def answer(self, request):
        self.requests.clear()
        lines = []
        for (name, labels), value in self.gauges.copy().items():
            pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels)
            lines.append(f"{name}{{{pairs}}} {floatToGoString(value)}\n")
        return Response(200, "".join(lines).encode(), {"Content-Type": "text/plain; version=0.0.4"})


class PrometheusServer(WebServer):
    def __init__(self, folder, *, tls=False, login=None):
        binary = program("prometheus")
        super().__init__(folder, tls=tls, login=login)
        self._exporter = _Exporter(self.folder)
        self._group = ProcessGroup()
        try:
            self._serve(binary)
        except BaseException:
            self.close()
            raise

    @property
    def url(self):
        return self.origin

    @property
    def queries(self):
        """Those sent to `url` so far."""
        return [
            query for r in self.requests for query in parse_qs(r.body.decode() or r.query).get("query", ())
        ]

    def check(self, name, query, **fields):
        """An entry of rollout.checks that asks this server."""
        source = {"url": self.url, "query": query, "insecure": not self.ca}
        return {"name": name, "prometheus": source, **fields}

    def set(self, gauge, value, /, **labels):
        self._exporter.gauges[gauge, tuple(sorted(labels.items()))] = value

        def scraped():
            return any(
                v == value or (math.isnan(v) and math.isnan(value)) for v in self._values(gauge, labels)
            )

        eventually(scraped, message=f"Prometheus has not scraped {gauge}")

    def remove(self, gauge, /, **labels):
        del self._exporter.gauges[gauge, tuple(sorted(labels.items()))]
        eventually(lambda: not self._values(gauge, labels), message=f"Prometheus still has {gauge}")

    def reset(self):
        """Also removes every gauge."""
        super().reset()
        names = {name for name, _ in self._exporter.gauges}
        self._exporter.gauges.clear()
        eventually(lambda: not any(map(self._series, names)))

    def answer(self, request):
        return self._forward(request.method, request.target, request.body)

    def close(self):
        super().close()
        self._group.close()
        self._exporter.close()

    def _serve(self, binary):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._backend = f"127.0.0.1:{free.getsockname()[1]}"
        job = {"job_name": "tests", "static_configs": [{"targets": [self._exporter.host]}]}
        config = self.folder / "prometheus.yaml"
        config.write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}))
        flags = [
            f"--config.file={config}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address={self._backend}",
        ]
        process = self._group.spawn("prometheus", [binary, *flags], self.folder / "prometheus.log")
        process.wait_until(lambda: self._forward("GET", "/-/ready").status == 200)

    def _forward(self, method, target, body=None):
        connection = http.client.HTTPConnection(self._backend, timeout=30)
        try:
            connection.request(method, target, body, _FORM)
            reply = connection.getresponse()
            return Response(reply.status, reply.read(), {"Content-Type": reply.getheader("Content-Type", "")})
        except OSError:
            return Response(502)
        finally:
            connection.close()

    def _series(self, gauge):
        reply = self._forward("POST", "/api/v1/query", urlencode({"query": gauge}))
        return json.loads(reply.body)["data"]["result"]

    def _values(self, gauge, labels):
        wanted = {"__name__": gauge, "job": "tests", "instance": self._exporter.host, **labels}
        return [float(series["value"][1]) for series in self._series(gauge) if series["metric"] == wanted]
