"""Generates the CustomResourceDefinitions from the models.

`python -m reconciler.api.crds crds` writes them, and `--check` fails if the files are not current.
"""

import sys
from pathlib import Path
from typing import Any

import click
import yaml

from reconciler.api import names
from reconciler.api.base import Model
from reconciler.api.encoding import Json
from reconciler.api.sets import ADDON_SET, BINDING, GLOBAL_SET
from reconciler.api.spec import GlobalSetSpec, SetSpec
from reconciler.api.status import BindingStatus, SetStatus

_ANY = {"x-kubernetes-preserve-unknown-fields": True}


def _structural(node: Json, definitions: Json) -> Json:
    """Turn pydantic's JSON Schema into the subset that Kubernetes takes: no references, no unions."""
    node = {key: value for key, value in node.items() if key not in ("title", "$defs") and value is not None}
    if "anyOf" in node:
        options = [option for option in node.pop("anyOf") if option.get("type") != "null"]
        only = options[0] if len(options) == 1 else {"x-kubernetes-int-or-string": True, "maxLength": 16}
        return _structural(only | node, definitions)
    if "$ref" in node:
        return _structural(definitions[node.pop("$ref").rpartition("/")[2]] | node, definitions)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "properties" in node:
        node["properties"] = {key: _structural(sub, definitions) for key, sub in node["properties"].items()}
    if "items" in node:
        node["items"] = _structural(node["items"], definitions)
    if node.get("additionalProperties") is True:
        del node["additionalProperties"]
        node |= _ANY
    elif "additionalProperties" in node:
        node["additionalProperties"] = _structural(node["additionalProperties"], definitions)
    if "type" not in node and "x-kubernetes-int-or-string" not in node:
        node |= _ANY
    return node


def _schema(model: type[Model]) -> Json:
    schema = model.model_json_schema(by_alias=True)
    return _structural(schema, schema.get("$defs", {}))


def _column(name: str, path: str, type_: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": type_, "jsonPath": path} | ({"priority": 1} if wide else {})


def _condition(name: str, type_: str, field: str, *, wide: bool = False) -> Json:
    return _column(name, f'.status.conditions[?(@.type=="{type_}")].{field}', wide=wide)


def _definition(kind: str, short: str, description: str, properties: Json, columns: list[Json]) -> Json:
    plural = f"{kind.lower()}s"
    schema: Json = {
        "description": description,
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "description": "The API version."},
            "kind": {"type": "string", "description": "The kind."},
            "metadata": {"type": "object"},
            **properties,
        },
    }
    version: Json = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [
            *columns,
            _condition("Reason", "Ready", "reason"),
            _condition("Message", "Ready", "message", wide=True),
            _column("Age", ".metadata.creationTimestamp", "date"),
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    metadata: Json = {"name": f"{plural}.{names.GROUP}"}
    # A binding is all status, so it has no subresource: one write then creates it whole.
    if "spec" in properties:
        schema["required"] = ["spec"]
        version["subresources"] = {"status": {}}
        metadata["labels"] = {
            "clusterctl.cluster.x-k8s.io": "",
            "clusterctl.cluster.x-k8s.io/move-hierarchy": "",
        }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": names.GROUP,
            "scope": "Cluster" if kind == GLOBAL_SET else "Namespaced",
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "singular": kind.lower(),
                "plural": plural,
                "shortNames": [short],
                "categories": ["addons"],
            },
            "versions": [version],
        },
    }


def _set_definition(kind: str, short: str, description: str, spec: type[SetSpec]) -> Json:
    # kstatus takes a set without observedGeneration for a current one.
    status = _schema(SetStatus) | {"default": {"observedGeneration": -1}}
    columns = [
        _column("Strategy", ".spec.strategy"),
        _column("Revision", ".status.revision"),
        *(
            _column(count.title(), f".status.clusters.{count}", "integer")
            for count in ("matched", "applied", "ready", "failed")
        ),
    ]
    return _definition(kind, short, description, {"spec": _schema(spec), "status": status}, columns)


def definitions() -> list[Json]:
    binding_columns = [_condition("Reachable", "Reachable", "status"), _condition("Ready", "Ready", "status")]
    return [
        _set_definition(ADDON_SET, "aset", "Puts addons on the clusters of its namespace.", SetSpec),
        _set_definition(
            GLOBAL_SET, "gaset", "Puts addons on the clusters of many namespaces.", GlobalSetSpec
        ),
        _definition(
            BINDING,
            "abind",
            "Shows the state of each set on the cluster of the same name. The controller writes it.",
            {"status": _schema(BindingStatus)},
            binding_columns,
        ),
    ]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--check", is_flag=True, help="Write nothing, and fail if the files are not current.")
def main(folder: Path, check: bool) -> None:
    wanted = {
        folder / f"{crd['spec']['names']['plural']}.yaml": "# Generated from reconciler/api. Do not edit.\n"
        + yaml.dump(crd, Dumper=_Dumper, sort_keys=False, width=110)
        for crd in definitions()
    }
    if not check:
        folder.mkdir(exist_ok=True)
        for path, text in wanted.items():
            path.write_text(text)
    elif {path: path.read_text() for path in folder.glob("*.yaml")} != wanted:
        sys.exit(f"{folder} is not current: run python -m reconciler.api.crds {folder}")


if __name__ == "__main__":
    main()
