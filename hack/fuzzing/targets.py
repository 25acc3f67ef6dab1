"""Each target takes any bytes. It may refuse them with an error for people, and must raise nothing else."""

import gzip
import io
import tarfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import orjson

from reconciler.api.encoding import Json, canonical
from reconciler.api.errors import UserError
from reconciler.manifests import read, variables
from reconciler.manifests.documents import dump_yaml, load_yaml, unshare
from reconciler.manifests.model import Origin
from reconciler.manifests.normalise import normalise
from reconciler.manifests.patches import apply_patch, parse_patch
from reconciler.manifests.paths import compile_jq, parse_pointer, resolve_pointer
from reconciler.sources.remote.archives import Unpacker
from reconciler.sources.remote.model import Failure
from reconciler.sources.remote.tree import inside
from reconciler.sources.remote.versions import parse_range, parse_version

_CONTAINER = {"name": "a", "image": "a:1", "args": ["-v"], "ports": [{"containerPort": 53}], "env": []}
_OBJECT: Json = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web", "labels": {"a/b": "c", "~": ""}},
    "spec": {"replicas": 2, "paused": False, "x": None, "template": {"spec": {"containers": [_CONTAINER]}}},
}


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def scalars(data: bytes) -> None:
    """What is read, is read back the same from what we print; and so is the text as a string."""
    values = [{"k": _text(data)}]
    with suppress(UserError):
        values += load_yaml(b"k: " + data, "fuzz")
    assert canonical(load_yaml(dump_yaml(values), "fuzz")) == canonical(values)


def documents(data: bytes) -> None:
    """A manifest that is read, is read back the same."""
    read.forget()
    try:
        manifests = read.read([read.Entry("ConfigMap fuzz", "key", data)]).manifests
    except UserError:
        return
    for manifest in manifests:
        (again,) = read.read([read.Entry("ConfigMap fuzz", "key", manifest.body)]).manifests
        assert again.body == manifest.body


def paths(data: bytes) -> None:
    """A pointer is spelt back the same, and no expression changes the object."""
    text, obj = _text(data), unshare(_OBJECT)
    with suppress(UserError):
        tokens = parse_pointer(text)
        resolve_pointer(tokens, obj)
        assert "".join("/" + token.replace("~", "~0").replace("/", "~1") for token in tokens) == text
    with suppress(UserError):
        compile_jq(text).paths(obj)
    assert obj == _OBJECT


def substitution(data: bytes) -> None:
    """A value cannot change the structure around it, and undeclared names stay."""
    type_, _, rest = _text(data).partition("\n")
    value, _, template = rest.partition("\n")
    obj = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"k": template}, "spec": {template: [template]}}
    assert variables.substitute(obj, {}) == obj
    with suppress(UserError):
        typed = variables.convert("A", value, type_ if type_ in ("string", "integer", "boolean") else "json")
        result = variables.substitute(obj, {"A": typed})
        assert result.keys() == obj.keys() and isinstance(result["data"]["k"], str)
        canonical(result)


def patches(data: bytes) -> None:
    """The patched object is a copy, and can be checked as a manifest."""
    obj = unshare(_OBJECT)
    with suppress(UserError):
        if (patched := apply_patch(obj, parse_patch(_text(data), "fuzz"), "fuzz")) is not None:
            normalise(patched, Origin("", "fuzz", 1), lambda warning: None)
    assert obj == _OBJECT


def _with_checksums(data: bytes) -> bytes:
    """The fuzzer cannot do sums, and would never get past a header."""
    blocks = [data[start : start + 512] for start in range(0, len(data), 512)]
    return b"".join(
        b"%s%06o\0 %s" % (block[:148], sum(block) - sum(block[148:156]) + 256, block[156:])
        if block[257:262] == b"ustar"
        else block
        for block in blocks
    )


def archives(data: bytes) -> None:
    """No file, and no link's target, lies outside the folder."""
    with suppress(Failure):
        unpacker = Unpacker()
        unpacker.add_archive(_with_checksums(data))
        tree = unpacker.tree()
        for path in (*tree.files, *filter(None, map(tree.real, tree.links))):
            assert inside(path) == path


def ranges(data: bytes) -> None:
    """The newest that a range picks is one that it admits."""
    text, *names = _text(data).split("\n")
    if (parsed := parse_range(text)) and (newest := parsed.newest(names)):
        assert (version := parse_version(newest)) and parsed.admits(version)


def _archive(form: int) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name, type_ in (("a/b", tarfile.REGTYPE), ("é" * 60, tarfile.SYMTYPE), ("c", tarfile.LNKTYPE)):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = type_, "a/b"
            archive.addfile(member)
        return buffer.getvalue()


class Target(NamedTuple):
    run: Callable[[bytes], None]
    modules: tuple[str, ...]
    """The starts of the names of those whose coverage guides it."""
    seeds: list[bytes]
    words: str = ""
    """Split at spaces, for the fuzzer to insert."""


_YAML_WORDS = (
    "--- ... &a *a <<: !!binary !!int !!float !!str !!set !!merge null ~ .inf 0x 0o 0b 1e400 \\ud800 \\0"
)
_HEAD = b"apiVersion: v1\nkind: "
TARGETS = {
    "scalars": Target(
        scalars,
        ("reconciler.manifests.syntax", "reconciler.manifests.documents"),
        [b"0644", b"1_0e3", b"{1.5: y}", b"!!binary YQ==", b'"\\u00e9"', b"|\n a\n", b"12:30"],
        _YAML_WORDS,
    ),
    "documents": Target(
        documents,
        ("reconciler.manifests.syntax", "reconciler.manifests.read", "reconciler.manifests.normalise"),
        [
            _HEAD
            + b"Secret\nmetadata: &a {name: a, labels: {b: c}}\nstringData: {<<: {k: v}}\ndata: {}\n---\n",
            _HEAD
            + b"List\nitems:\n- {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: []}}",
            orjson.dumps([_OBJECT]),
            dump_yaml([_OBJECT]).encode(),
            gzip.compress(orjson.dumps(_OBJECT)),
        ],
        _YAML_WORDS + " [] {} env: ports: annotations: items: [{name:",
    ),
    "paths": Target(
        paths,
        ("reconciler.manifests.paths",),
        [
            b"/metadata/labels/a~1b",
            b'.spec.template.spec.containers[] | select(.name == "a" and (.image | test("^a"))) | .args[0:1]',
            b'.. | select(type == "object" and has("name")) | .["name"]?, .x // .y',
            b". as $a | .metadata.labels[keys[]] | select(length > -1 or not)",
        ],
        "select( test( startswith( contains( any( all( map( index( split( IN( if then else end"
        " to_entries first last .spec .replicas .metadata [] [-1] [1:] 1e400 null \\u \\( + - * / % < | ; )",
    ),
    "variables": Target(
        substitution,
        ("reconciler.manifests.variables", "reconciler.manifests.syntax.json"),
        [
            b"string\n'\"\nx${A}$${A}${B}",
            b"integer\n12\n${A}",
            b"boolean\non\n${A}",
            b'json\n{"a":[1.5]}\n${A}',
        ],
        "${A} 1e400 \\ud800 null",
    ),
    "patches": Target(
        patches,
        ("reconciler.manifests.patches", "reconciler.manifests.merge"),
        [
            b"- {op: add, path: /spec/template/spec/containers/-, value: {name: b}}",
            b"- {op: move, from: /spec/x, path: /metadata/labels}\n- {op: test, path: '', value: 1}",
            b"metadata: {labels: {a: 1}}",
            b"spec: {template: {spec: {containers: [{name: a, $patch: delete}]}}}",
            b"spec: {template: {spec: {containers: [{name: a, ports: [{containerPort: 53}]}]}}}",
            b"metadata: null",
        ],
        "$patch: replace delete merge $retainKeys: $setElementOrder/ copy remove null [] {} [a] /0 /- kind:",
    ),
    "archives": Target(
        archives,
        ("reconciler.sources.remote.archives", "reconciler.sources.remote.tree"),
        [
            _archive(tarfile.PAX_FORMAT),
            _archive(tarfile.GNU_FORMAT),
            gzip.compress(_archive(tarfile.PAX_FORMAT)),
        ],
        "../ size= path= linkpath= GNU.sparse.map= GNU.sparse.size= hdrcharset=",
    ),
    "ranges": Target(
        ranges,
        ("reconciler.sources.remote.versions",),
        [b">=1.2, <2.x || ^0.1.2-a.1+b\n1.5.0\nv0.1.3-b", b"1 - 2.3 != 2\n1.2.3", b"~*\n0"],
        "|| ~> 99999999",
    ),
}
