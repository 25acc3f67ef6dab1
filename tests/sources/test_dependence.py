"""Whatever the real helm makes of a secret value is masked, and little else is."""

import base64
import random
import string

import pytest

from reconciler.api.errors import Problem
from reconciler.api.resources import Chart
from reconciler.api.spec import Variable
from reconciler.sources.chart_output import ChartOutput
from reconciler.sources.helm import Helm
from reconciler.sources.redact import MASK, Redactor
from reconciler.sources.render import Renderer
from reconciler.sources.revision import CHART_ARCHIVE, Revision, Shape, Source, SourceInfo, values_file
from reconciler.sources.stand_in import stand_in
from reconciler.sources.values import ClusterValues
from reconciler.sync.fields.diff import walk
from reconciler.sync.fields.masking import shown
from tests.harness import deployment, to_yaml
from tests.sources.helm.rendering import archive, target_of

PASSWORD = "Zq7/hunter2&xylophone"
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n"
PUBLIC = HEAD % "public" + "  tag: {{ .Values.tag | quote }}\n"


@pytest.fixture
def helm(program):
    program("helm")
    return Helm()


def renderer_of(template, secret, tag="1.0", *, variable=False, **settings):
    files = {CHART_ARCHIVE: archive({"templates/a.yaml": template})}
    chart, shape = {"url": "oci://charts/demo", "values": {"tag": tag}}, Shape(**settings)
    if variable:
        chart["values"]["password"] = "${PASSWORD}"
        declared = Variable(name="PASSWORD", from_secret={"name": "login", "key": "password"})
        shape = Shape(variables=[declared], shared={"PASSWORD": secret})
    else:
        chart["valuesFrom"] = [{"kind": "Secret", "name": "login"}]
        files[values_file(0)] = to_yaml(secret if isinstance(secret, dict) else {"password": secret}).encode()
    info = SourceInfo(kind="HelmChart", name="db", hash="h", chart=Chart.model_validate(chart))
    return Renderer(Revision(shape, (Source(info, files),)))


async def rendered(helm, *arguments, target=None, **options):
    renderer, values = renderer_of(*arguments, **options), ClusterValues()
    release = renderer.release(renderer.revision.charts[0], values, upgrade=False)
    output = await ChartOutput(await helm.render(release, target)).learnt(helm, release, target)
    stored = ChartOutput.decode(output.encode(), "It")
    assert stored == output and stored.is_learnt_for(release)
    return await renderer.render(values, {"db": stored.files}, stored.derived)


def data(rendering, index=0):
    return rendering.items[index].manifest.load()["data"]


def diff(old, new):
    redactor = old.redactor.joined(new.redactor)
    return {
        change.path: change[1:]
        for before, after in zip(old.items, new.items, strict=True)
        for change in shown(
            walk(before.manifest.load(), after.manifest.load()), redactor, sensitive=after.sensitive
        )
    }


STEPS = (
    "urlquery", "b64enc", "b32enc", "sha256sum", "sha1sum", "adler32sum", "upper", "lower", "title",
    "swapcase", "toJson", "toYaml", "quote", "squote", "html", "js", "regexQuoteMeta", "nospace", "snakecase",
    "trunc 12", "trunc -12", "substr 2 14", "repeat 2", "wrapWith 9 `:`", "replace `e` `%`", "indent 2",
    "printf `%x`", "printf `%q`", "printf `user:%s@db`", "b64enc | b64dec", "dict `key` | toJson",
    "splitList `` | reverse | join ``",
)  # fmt: skip


def shares(text, secret, length=8):
    return any(secret[at : at + length] in text for at in range(len(secret) - length + 1))


@pytest.mark.parametrize("seed", range(4))
async def test_no_pipeline_of_functions_gets_a_secret_into_a_diff_or_a_message(helm, seed):
    rng = random.Random(seed)
    pipelines = [" | ".join(rng.choices(STEPS, k=rng.randint(1, 4))) for _ in range(80)]
    template = HEAD % "a" + "  tag: {{ .Values.tag | quote }}\n"
    for number, pipeline in enumerate(pipelines):
        template += f"  bare{number}: {{{{ .Values.password | {pipeline} | toJson }}}}\n"
        template += f"  flag{number}: {{{{ .Values.password | {pipeline} | print `--login ` | toJson }}}}\n"
    alphabet = string.ascii_letters + string.digits + "&/+@<\"'é"
    old, new = [
        await rendered(helm, template, "".join(rng.choices(alphabet, k=24)), tag, variable=seed % 2)
        for tag in ("v1.0", "v2.0")
    ]

    changes = diff(old, new)
    assert changes.pop("data.tag") == ("v1.0", "v2.0")
    assert len(changes) > 150 and set(changes.values()) == {(MASK, MASK)}
    for rendering in (old, new):
        for number, pipeline in enumerate(pipelines):
            value = data(rendering)[f"bare{number}"]
            for quoted in (value, f"--login {value}", value[: max(len(value) // 2, 12)] + "..."):
                message = rendering.redactor.scrub(f'Invalid value: "{quoted}": must be a port')
                assert message.startswith("Invalid value:") and message.endswith("must be a port")
                # What both renderings have, such as a format's `user:`, is not from the secret.
                secret = not shares(data(new if rendering is old else old)[f"bare{number}"], value)
                assert MASK in message or not secret, pipeline
                assert not (secret and shares(message, value)), pipeline


async def test_a_value_is_scrubbed_where_a_message_quotes_only_its_part_of_a_longer_text(helm):
    template = HEAD % "a" + "  conf: |\n    level = verbose\n    -p{{ b64enc .Values.password }} --port=80\n"
    redactor = (await rendered(helm, template, PASSWORD)).redactor
    encoded = base64.b64encode(PASSWORD.encode()).decode()
    assert redactor.scrub(f"level = verbose: bad key {encoded} for --port=80") == (
        "level = verbose: bad key *** for --port=80"
    )


async def test_what_a_secret_object_holds_is_scrubbed_as_a_pod_would_print_it(helm):
    template = HEAD.replace("ConfigMap", "Secret") % "a"
    template += "  dsn: {{ printf `db://u:%s@host` (sha1sum .Values.password) | b64enc }}\n"
    rendering = await rendered(helm, template, PASSWORD)
    hashed = base64.b64decode(data(rendering)["dsn"]).decode()[7:-5]
    assert rendering.redactor.scrub(f"password {hashed} was refused") == "password *** was refused"


async def test_numbers_keys_lengths_and_flags_that_come_from_a_secret_are_masked(helm):
    template = """
apiVersion: example.com/v1
kind: Widget
metadata: {name: a}
spec:
  tag: {{ .Values.tag | quote }}
  next: {{ add .Values.pin 1 }}
  length: {{ len .Values.password }}
  starts: {{ hasPrefix "Zq" .Values.password }}
  users: [{ {{ sha1sum .Values.password | quote }}: admin }]
"""
    old = await rendered(helm, template, {"password": PASSWORD, "pin": 90210})
    new = await rendered(helm, template, {"password": "other", "pin": 31337}, "2.0")
    changes = diff(old, new)
    assert changes.pop("spec.tag") == ("1.0", "2.0")
    assert set(changes) == {"spec.next", "spec.length", "spec.starts", "spec.users[0].***"}
    [user] = old.items[0].manifest.load()["spec"]["users"]
    assert all(changes[path] == (MASK, MASK) for path in ("spec.next", "spec.length", "spec.starts"))
    assert shown(walk({"users": []}, {"users": [user]}), old.redactor, sensitive=False)[0].new == MASK


async def test_the_restart_stamp_is_masked_where_it_hashes_a_secret(helm):
    uses = deployment("web")
    uses["spec"]["template"]["spec"]["volumes"] = [{"name": "a", "configMap": {"name": "a"}}]
    template = f"{HEAD % 'a'}  a: {{{{ b32enc .Values.password }}}}\n---\n{to_yaml(uses)}"
    old, new = [await rendered(helm, template, each, restart_on_change=True) for each in (PASSWORD, "other")]
    assert list(diff(old, new).values()) == [(MASK, MASK)] * 2


async def test_an_object_that_the_stand_in_does_not_give_is_secret_whole_and_the_others_are_not(helm):
    named = (
        HEAD % "'login-{{ sha1sum .Values.password | trunc 9 }}'"
        + "  a: {{ upper .Values.password | quote }}"
    )
    rendering = await rendered(helm, f"{named}\n---\n{PUBLIC}", PASSWORD)
    assert [item.sensitive for item in rendering.items] == [True, False]
    message = f"{rendering.items[0].manifest.key} in default: {PASSWORD.upper()} is not 1.0"
    assert rendering.redactor.scrub(message) == "ConfigMap *** in default: *** is not 1.0"


async def test_a_chart_that_refuses_the_stand_in_is_secret_whole(helm):
    check = '{{ if not (contains "&" .Values.password) }}{{ fail "too weak" }}{{ end }}'
    template = f"{check}{HEAD % 'a'}  a: {{{{ b32enc .Values.password }}}}\n---\n{PUBLIC}"
    rendering = await rendered(helm, template, PASSWORD)
    assert [item.sensitive for item in rendering.items] == [True, True]
    assert rendering.redactor.scrub(f"ConfigMap public: {data(rendering)['a']}") == "ConfigMap public: ***"


async def test_a_caller_that_does_not_say_what_is_secret_gets_all_of_it_masked(helm):
    renderer, values = (
        renderer_of(HEAD % "a" + "  a: {{ b32enc .Values.password }}", PASSWORD),
        ClusterValues(),
    )
    files = await helm.render(renderer.release(renderer.revision.charts[0], values, upgrade=False), None)
    rendering = await renderer.render(values, {"db": files})
    assert rendering.items[0].sensitive and rendering.redactor.scrub(data(rendering)["a"]) == MASK


async def test_a_secret_that_the_chart_looks_up_again_is_still_masked(helm, cluster):
    cluster.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "kept"}, "stringData": {"p": PASSWORD}}
    )
    template = f'{{{{ $kept := lookup "v1" "Secret" "{cluster.namespace}" "kept" }}}}' + HEAD % "a"
    template += """\
  a: {{ dig "data" "p" (b64enc .Values.password) $kept | b64dec | b32enc }}
  version: {{ .Capabilities.KubeVersion.Version }}
  serves: {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" | quote }}
"""
    rendering = await rendered(helm, template, PASSWORD, target=await target_of(cluster))
    assert data(rendering)["a"] == base64.b32encode(PASSWORD.encode()).decode()
    assert [key for key, text in data(rendering).items() if rendering.redactor.taints(text)] == ["a"]


@pytest.mark.parametrize(
    "template",
    [
        "{{ fail (printf `%s/a.yaml` (b32enc .Values.password | trimAll `=`)) }}",
        "{{/* hunter2 xylophone */}}{{ fail (regexReplaceAll `[/&]` .Values.password ` ` | trunc -17) }}",
        HEAD % "'{{ b32enc .Values.password }}/'",
        HEAD % "a, annotations: {addonset.dev/wave: '{{ b32enc .Values.password }}'}" + "  a: b",
    ],
)
async def test_an_error_of_helm_or_about_its_output_shows_nothing_that_comes_from_a_secret(helm, template):
    with pytest.raises(Problem) as caught:
        await rendered(helm, template, PASSWORD)
    assert not shares(caught.value.message, base64.b32encode(PASSWORD.encode()).decode())
    assert "hunter" not in caught.value.message


def test_a_chart_that_uses_no_secret_value_needs_no_stand_in():
    for secret in ({}, {"enabled": True, "existing": ""}, {"tag": "overridden"}):
        renderer = renderer_of(PUBLIC, secret)
        assert renderer.release(renderer.revision.charts[0], ClusterValues(), upgrade=False).stand_in is None


def test_a_stand_in_has_its_secrets_type_and_none_of_its_characters_in_place():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices(string.printable[:94] + "é中", k=rng.randint(1, 40)))
        number, fraction = rng.randint(-(2**62), 2**62), rng.random() * 10 ** rng.randint(-30, 30)
        other = stand_in({"a": [text, number, fraction], "b": None, "c": True})
        assert [type(value) for value in other["a"]] == [str, int, float]
        assert (other["b"], other["c"]) == (None, True)
        assert other["a"][1] != number and other["a"][2] != fraction and len(other["a"][0]) != len(text)
        assert not any(a == b for a, b in zip(text.lower(), other["a"][0].lower(), strict=False))
        assert text[-1] != other["a"][0][-1]


def test_masking_one_secret_does_not_hide_another_that_overlaps_it():
    assert Redactor(["abcdef", "defghi", "x"]).scrub("abcdefghi 'x' x") == "*** '***' x"
