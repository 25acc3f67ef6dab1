"""What runs where, from the bindings alone. It needs no right to read Secrets."""

from reconciler.api.encoding import Json
from reconciler.fleet.runtime.cache import Cache


def running(cache: Cache) -> list[Json]:
    """One row for each set on each cluster that it has reached."""
    return [
        {
            "cluster": name,
            "namespace": namespace,
            "set": ref.name,
            "kind": ref.kind,
            "revision": entry.get("runs") or entry["revision"],
            "revisionNumber": entry.get("revisionNumber"),
            "phase": entry["phase"],
            "sources": [
                {"kind": r["kind"], "name": r["name"], "version": r.get("version", "")}
                for r in entry.get("resources", ())
            ],
            "images": sorted(entry.get("images", ())),
        }
        for ref in sorted(cache.sets, key=lambda ref: (ref.name, ref))
        for (namespace, name), entry in sorted(cache.entries_of(ref), key=lambda item: item[0])
        if entry.get("revision")
    ]
