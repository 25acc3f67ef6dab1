"""What a rendering says about itself, as data."""

import orjson

from reconciler.api.spec import Patch
from reconciler.sources.render import Renderer
from reconciler.sources.revision import Revision, Shape, Source, SourceInfo
from reconciler.sources.values import ClusterValues


def source(kind, name, object_kind="ConfigMap"):
    obj = {"apiVersion": "v1", "kind": object_kind, "metadata": {"name": name}, "data": {"a": "YQ=="}}
    return Source(SourceInfo(kind=kind, name=name, hash="h"), {"a.json": orjson.dumps(obj)})


def patch(name):
    return Patch.model_validate({"target": {"name": name}, "patch": "metadata: {labels: {a: b}}"})


def test_an_object_from_a_secret_stays_sensitive_through_a_patch():
    sources = (source("Secret", "hidden"), source("ConfigMap", "open"), source("ConfigMap", "key", "Secret"))
    rendering = Renderer(Revision(Shape(patches=[patch("hidden")]), sources)).build(ClusterValues(), {})
    assert rendering.items[0].manifest.load()["metadata"]["labels"] == {"a": "b"}
    assert [item.sensitive for item in rendering.items] == [True, False, True]
    assert [item.manifest.origin.sensitive for item in rendering.items] == [True, False, False]


def test_patches_that_match_nothing_are_listed_apart_from_other_warnings():
    stray = Source(SourceInfo(kind="ConfigMap", name="stray", hash="h"), {"a": b"TODO"})
    shape = Shape(patches=[patch("open"), patch("absent")])
    rendering = Renderer(Revision(shape, (source("ConfigMap", "open"), stray))).build(ClusterValues(), {})
    [unmatched] = rendering.unmatched_patches
    assert unmatched.startswith("spec.patches[1] matches nothing (name absent)")
    assert len(rendering.warnings) == 2 and unmatched in rendering.warnings
