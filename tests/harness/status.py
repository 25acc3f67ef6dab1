"""Reading sets and bindings, and waiting on them without being fooled by status from before an edit.

This deliberately shares nothing with `addonset wait`, which the tests must be able to find wrong.
"""

import re

from tests.harness.waits import TIMEOUT, eventually

AWAITED_WORKLOAD = re.compile(r"(?:aiting for |\. )(?:Deployment|DaemonSet|StatefulSet) \S+: ")
CLUSTER_LABEL = "addonset.dev/cluster"
OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class StatusReader:
    """The half of `Fleet` that only reads. A cluster is given as its handle or its name."""

    def __init__(self, management, controller):
        self.management = management
        self.controller = controller

    def get(self, name):
        """The set, or None."""
        self.controller.ensure()
        return self.management.get("AddonSet", name)

    def status(self, name):
        return (self.get(name) or {}).get("status", {})

    def condition(self, name, type="Ready"):
        return _find(self.status(name).get("conditions", []), type=type)

    def binding(self, cluster):
        self.controller.ensure()
        return self.management.get("AddonBinding", getattr(cluster, "name", cluster))

    def entry(self, cluster, name):
        """The set's entry in the cluster's binding, or None."""
        return _find((self.binding(cluster) or {}).get("status", {}).get("sets", []), name=name)

    def events(self, name):
        return self.management.list("Event", fields=f"involvedObject.name={name}")

    def observed(self, name, timeout=TIMEOUT):
        """Wait until status speaks of the set and its sources as they are now. Returns the set."""
        __tracebackhide__ = True
        return eventually(lambda: self._current(name), timeout, f"Set {name} is not observed")

    def ready(self, name, timeout=TIMEOUT, *, clusters=None):
        """Wait until the set as it is now is Ready on the clusters that match now (or on so many)."""
        __tracebackhide__ = True
        return eventually(lambda: self._holds(name, "Ready", clusters), timeout, f"Set {name} is not Ready")

    def applied(self, name, timeout=TIMEOUT, *, clusters=None):
        """As `ready`, without waiting for health."""
        __tracebackhide__ = True
        message = f"Set {name} is not applied"
        return eventually(lambda: self._holds(name, "ResourcesApplied", clusters), timeout, message)

    def running(self, name, cluster, timeout=TIMEOUT):
        """As `applied`, and its workloads are healthy. The ledger has then recorded that they have pods."""
        __tracebackhide__ = True
        self.applied(name, timeout)

        def check():
            message = self.entry(cluster, name).get("message", "")
            assert not AWAITED_WORKLOAD.search(message), message
            return True

        eventually(check, timeout)

    def reason(self, name, reason, cluster=None, *, containing="", timeout=TIMEOUT):
        """Wait for a reason on one of the set's conditions, or on its entry for `cluster`. Returns that."""
        __tracebackhide__ = True

        def check():
            status = self._current(name, unread_ok=True)["status"]
            places = [self.entry(cluster, name) or {}] if cluster else status.get("conditions", [])
            found = [p for p in places if p.get("reason") == reason and containing in p.get("message", "")]
            assert found, f"it has {places}"
            return found[0]

        return eventually(check, timeout, f"Set {name} lacks the reason {reason} {containing}".rstrip())

    def phase(self, name, phase, cluster, *, timeout=TIMEOUT):
        """Wait for the set's entry for `cluster` to have this phase. Returns the entry."""
        __tracebackhide__ = True

        def check():
            self._current(name, unread_ok=True)
            entry = self.entry(cluster, name) or {}
            assert entry.get("phase") == phase, f"its entry is {entry}"
            return entry

        return eventually(check, timeout, f"Set {name} is not {phase} on {cluster}")

    def gone(self, name, timeout=TIMEOUT):
        __tracebackhide__ = True
        eventually(lambda: self.get(name) is None, timeout, f"Set {name} still exists")

    def _holds(self, name, type, clusters):
        addonset = self._current(name)
        status = addonset["status"]
        condition = _find(status.get("conditions", []), type=type)
        assert condition, f"it has no condition {type}"
        assert condition["status"] == "True", f"{condition.get('reason')}: {condition.get('message')}"
        expected = self._matching(addonset["spec"]["clusterSelector"]) if clusters is None else clusters
        matched = status.get("clusters", {}).get("matched", 0)
        assert matched == expected, f"status counts {matched} matching clusters, not {expected}"
        return addonset

    def _current(self, name, *, unread_ok=False):
        """`unread_ok` lets pass a source that is missing, or that the controller has refused to read."""
        addonset = self.get(name)
        assert addonset, "it does not exist"
        status = addonset.get("status", {})
        seen, generation = status.get("observedGeneration"), addonset["metadata"]["generation"]
        assert seen == generation, f"status is of generation {seen}, not {generation}"
        for resource in addonset["spec"].get("resources", []):
            kind, source_name = resource["kind"], resource["name"]
            if kind not in ("ConfigMap", "Secret"):
                continue
            source = self.management.get(kind, source_name)
            reported = (_find(status.get("resources", []), kind=kind, name=source_name) or {}).get("hash")
            if source is None:
                assert not reported, f"status still has a hash for the deleted {kind} {source_name}"
            elif reported or not unread_ok:
                current = _content_hash(source)
                assert reported == current, f"status has {reported} for {kind} {source_name}, not {current}"
        return addonset

    def _matching(self, selector):
        terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
        for rule in selector.get("matchExpressions", []):
            terms.append(OPERATORS[rule["operator"]].format(rule["key"], ",".join(rule.get("values", []))))
        secrets = self.management.list("Secret", labels=",".join([f"{CLUSTER_LABEL}=true", *terms]))
        names = {secret["metadata"]["name"].removesuffix("-kubeconfig") for secret in secrets}
        if path := self._cluster_api_path():
            every = self.management.request("GET", path)["items"]
            chosen = self.management.request("GET", path, params={"labelSelector": ",".join(terms)})["items"]
            names -= {item["metadata"]["name"] for item in every}
            names |= {
                item["metadata"]["name"] for item in chosen if "deletionTimestamp" not in item["metadata"]
            }
        return len(names)

    def _cluster_api_path(self):
        group = self.management.request("GET", "/apis/cluster.x-k8s.io", missing_ok=True)
        if not group:
            return None
        version = group["preferredVersion"]["groupVersion"]
        return f"/apis/{version}/namespaces/{self.management.namespace}/clusters"


def _content_hash(source):
    # Imported late, so that a fault in the sources layer does not stop every test from being collected.
    from reconciler.sources.local import content_hash

    return content_hash(source)


def _find(items, **wanted):
    return next(
        (item for item in items if all(item.get(key) == value for key, value in wanted.items())), None
    )
