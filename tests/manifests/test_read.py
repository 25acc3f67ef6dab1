import base64
import copy
import gzip
import json
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.api.errors import Problem, Reason
from reconciler.manifests.cache import WeighedCache
from reconciler.manifests.documents import load_yaml
from reconciler.manifests.limits import MIB
from reconciler.manifests.model import Origin
from reconciler.manifests.read import Entry, Limits, read


def thing(name="a", body=""):
    return f"apiVersion: example.com/v1\nkind: Thing\nmetadata: {{name: {name}}}\n{body}"


def plain(name="a", **fields):
    return {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": name}, **fields}


def reading(*texts, sensitive=False, **limits):
    datas = [text.encode() if isinstance(text, str) else text for text in texts]
    entries = [Entry("ConfigMap c", f"k{i}", data, sensitive) for i, data in enumerate(datas)]
    return read(entries, Limits(**limits))


def objects(*texts):
    return [manifest.load() for manifest in reading(*texts).manifests]


def refusal(*texts, **options):
    with pytest.raises(Problem) as caught:
        reading(*texts, **options)
    assert caught.value.reason is Reason.INVALID_MANIFEST
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, text) for text in ("=", "12:30", "52:54:00:12:34:56", "2024-01-02", "2024-01-02T03:04:05Z")),
        *{"y": True, "n": False, "on": True, "0644": 420, "0o644": 420, "08": 8, "1e3": 1000}.items(),
        *{"1_000": 1000, "0x1F": 31, "1" + "0" * 30: 1e30, "9" * 5000: "9" * 5000, "!!str 1": "1"}.items(),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unquoted_scalar_means_what_it_does_to_kubernetes(text, value):
    found = objects(thing(body=f"v: {text}"))[0]["v"]
    assert (found, type(found)) == (value, type(value))


def test_keys_are_always_strings():
    assert objects(thing(body="v: {9000: a, true: b}"))[0]["v"] == {"9000": "a", "true": "b"}


def test_merges_are_expanded_and_only_a_repeated_key_warns():
    result = reading(thing(body="a: &a {p: 1, q: 1}\nb: {<<: *a, q: 2}\nc: 1\nc: 2\n"))
    assert result.manifests[0].load() == plain(a={"p": 1, "q": 1}, b={"p": 1, "q": 2}, c=2)
    assert result.warnings == ("ConfigMap c, key k0, line 7: the key 'c' is given twice; the last one wins.",)


CLEAN = thing(body="v: |\n  é\n  ---\n  two\n") + "---\n" + thing("b")
SAVED = {
    "empty documents": f"---\n---\n# only a comment\n--- # note\n{CLEAN}---\n\n...\n",
    "directive": "%YAML 1.1\n---\n" + CLEAN.replace("\n---\n", "\n...\n%YAML 1.1\n---\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "joined files with boms": "\ufeff" + CLEAN.replace("\n---\n", "\n\ufeff---\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-32 without a mark": CLEAN.encode("utf-32-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    assert objects(SAVED[form]) == [plain(v="é\n---\ntwo\n"), plain("b")]


A, B = plain(v="😀/"), plain("b", v=[1.5, None, True])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([A, B], indent="\t"),
        json.dumps(A) + json.dumps(B),
        json.dumps(A, ensure_ascii=False) + "\n---\n" + json.dumps(B),
        json.dumps({"kind": "List", "items": [A, {"kind": "List", "items": [B]}]}),
    ],
)
def test_json_is_read_in_all_its_arrangements(text):
    assert objects(text) == [A, B]


def test_json_gives_the_line_of_each_object_and_of_a_repeated_key():
    first, second = json.dumps(A), json.dumps(B)[:-1]
    result = reading(f'[\n{first},\n{second},\n"v": 1.0}}]\n\n{json.dumps(plain("c"))}')
    assert [manifest.origin.line for manifest in result.manifests] == [2, 3, 6]
    assert result.warnings == ("ConfigMap c, key k0, line 4: the key 'v' is given twice; the last one wins.",)
    assert b'"v":1}' in result.manifests[1].body
    assert "50 keys and values" in refusal(json.dumps(plain(v=[0] * 50)), nodes=50)


def test_a_typed_list_is_expanded_and_a_kind_that_only_ends_in_list_is_not():
    roles = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems:\n- metadata: {name: r}\n"
    found = reading(roles, thing().replace("Thing", "AllowList")).manifests
    assert [(m.key.kind, m.origin.line) for m in found] == [("Role", 4), ("AllowList", 1)]


@pytest.mark.parametrize("value", ["", "\n", "#", "# note", "{}", "[]", "---", "null", "x", "kind: List"])
def test_a_tiny_value_beside_good_ones_gives_no_objects_and_no_error(value):
    assert objects(value, thing()) == [plain()]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (json.dumps([A, B], indent=1)[:-2], 21, "ends too early"),
        (thing() + "---\n\napiVersion: v1\nmetadata: {name: a}\n", 6, "no kind"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {}\n", 3, "no metadata.name"),
        (base64.b64encode(thing().encode()), 1, "base64"),
        (thing() + "---\n" + thing("b", "v:\n\tw: 1\n"), 9, "spaces"),
        (thing(body="v: .nan"), 4, "quotes"),
        (thing(body="v: [-.inf]"), 4, "quotes"),
        ('{"v":\n1e999}', 2, "too large"),
        ('{"v":\n"\\ud800"}', 2, "surrogate"),
        (thing(body='v: "\\ud800"'), 4, "escape"),
        (thing(body="v: \x01"), 4, "control character"),
        (thing(body="v: é").encode("latin-1"), 4, "UTF-8"),
        (thing(body="v: &a [*a]"), 4, "alias"),
        (thing(body="v: {{ .Values.v }}"), 4, "template"),
        ('{"v": [1, // one\n 2]}', 1, "no comments"),
        ('{"v":\nNaN}', 2, "NaN"),
        ("```yaml\n" + thing() + "```", 1, "Markdown"),
        (thing().replace("kind: ", "kind:\xa0"), 2, "no-break space"),
        (thing("a/b"), 3, "URL"),
        (thing(".."), 3, "URL"),
        (thing("12"), 3, "quotes"),
        ("apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  labels:\n    a: b\n    c: 1\n", 7, "'c'"),
        (thing().replace("example.com/v1", "../v1"), 1, "apiVersion"),
        (gzip.compress(thing().encode())[:-9], 1, "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bad_input_is_refused_with_its_source_key_and_line(text, line, words):
    message = refusal(thing("good"), text)
    assert message.startswith(f"ConfigMap c, key k1, line {line}: ")
    assert words in message


def test_the_same_object_twice_counts_once_unless_it_differs():
    assert objects(thing(), json.dumps(plain())) == [plain()]
    message = refusal(thing(), "\n" + thing(body="v: 1"))
    assert "key k1, line 2: Thing a is also at ConfigMap c, key k0, line 1" in message


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"


@pytest.mark.parametrize(
    "body",
    [
        "stringData:\n  a: 314159: x",
        "stringData: {a: 314159}",
        "stringData: {a: *314159}",
        'stringData: {a: "314159\\q"}',
        "stringData: {a: !!int x314159}",
        "stringData: {x314159: 1}",
        "data: {a: 314159!}",
    ],
)
def test_an_error_never_quotes_a_secret(body):
    assert "314159" not in refusal(SECRET + body)


def test_nothing_is_quoted_from_a_sensitive_source_even_if_the_text_was_read_before():
    text = thing(body="hunter2: 1\nhunter2: 2")
    assert "hunter2" in reading(text).warnings[0]
    assert "hunter2" not in reading(text, sensitive=True).warnings[0]
    assert "hunter2" not in reading(SECRET + "stringData: {hunter2: a, hunter2: b}").warnings[0]
    assert "hunter2" not in refusal(thing("hunter2/"), sensitive=True)
    assert "hunter2" not in refusal(thing("hunter2"), thing("hunter2", "v: 1"), sensitive=True)


def test_a_gzip_bomb_is_refused_without_inflating_past_the_limit():
    bomb = gzip.compress(b"#" * MIB) * 4096
    tracemalloc.start()
    try:
        assert "limit of 64 MiB" in refusal(bomb)
        assert tracemalloc.get_traced_memory()[1] < 80 * MIB
    finally:
        tracemalloc.stop()


def test_the_limits_hold_across_all_entries():
    assert len(reading(thing("a"), thing("b"), size=2 * len(thing()), objects=2).manifests) == 2
    assert "k1, line 1" in refusal(thing("a"), thing("b"), size=2 * len(thing()) - 1)
    halves = ["---\n".join(thing(f"{p}{i}") for i in range(5000)) for p in "ab"]
    assert "k2, line 1: the manifests exceed the limit of 10,000 objects" in refusal(*halves, thing())
    assert "10 documents" in refusal("---\n" * 6, "---\n" * 6, documents=10)
    assert "50 keys and values" in refusal(thing(body=f"v: {[0] * 50}"), nodes=50)


@pytest.mark.parametrize("start", [thing(body="v: "), json.dumps(plain())[:-1] + ', "v": '])
def test_nesting_stops_at_200(start):
    end = "}" if start.startswith("{") else ""
    assert objects(start + "[" * 199 + "]" * 199 + end)
    assert "limit of 200" in refusal(start + "[" * 200 + "]" * 200 + end)
    assert "limit of 200" in refusal(start + "[" * 1_000_000)


def test_aliases_can_multiply_neither_size_nor_depth():
    laughs = "a0: &a0 [lol]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30))
    assert "aliases expand" in refusal(thing(body=laughs))
    chain = "a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(300))
    assert "limit of 200" in refusal(thing(body=chain))
    wide = f"a: &a {'x' * 1000}\nb: [{'*a,' * 9}]"
    assert "aliases expanded" in refusal(thing("a", wide), thing("b", wide), size=15_000)
    with pytest.raises(Problem, match=r"values, line \d+: aliases expand"):
        load_yaml(laughs, "values")


def test_an_edit_shares_the_other_bodies_and_moves_their_lines():
    before = reading(thing("a") + "---\n" + thing("b")).manifests
    after = reading(thing("a", "v: 1\n") + "---\n" + thing("b")).manifests
    assert after[1].body is before[1].body
    assert (before[1].origin.line, after[1].origin.line) == (5, 6)
    assert after[0].load()["v"] == 1


def test_the_cache_drops_what_was_used_longest_ago():
    cache = WeighedCache(10)
    cache.put("a", 1, 4), cache.put("b", 2, 4), cache.get("a"), cache.put("c", 3, 4), cache.put("d", 4, 11)
    assert [cache.get(key) for key in "abcd"] == [1, None, 3, None]


def test_threads_read_at_once():
    texts = ["---\n".join(thing(f"t{i}", f"v: {n % 3}\n") for i in range(100)) for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for n, found in enumerate(pool.map(objects, texts)):
            assert found == [plain(f"t{i}", v=n % 3) for i in range(100)]


def test_damaged_text_is_read_or_refused_and_never_crashes():
    rng = random.Random(1)
    samples = [CLEAN + "a: &a {p: [1]}\nb: {<<: *a}\n", json.dumps({"kind": "List", "items": [A, B]}), SECRET]
    scraps = [*"{}[]:,-&*!|>'\"\\%?#\n\t \0é", "<<", "!!binary ", "!%ff ", "\n---\n", "null", "items: ", "? "]
    refused = 0
    for _ in range(4000):
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(scraps) + text[at + rng.choice([0, 0, 1, 5]) :]
        try:
            reading(text)
        except Problem as problem:
            refused += 1
            assert str(problem).startswith("ConfigMap c, key k0, line ")
    assert 1000 < refused < 4000


def test_an_origin_unpacks_into_three_and_still_says_whether_it_is_secret():
    text = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    [public], [hidden] = (read([Entry("Secret s", "k", text, flag)]).manifests for flag in (False, True))
    source, key, line = hidden.origin
    assert (source, key, line) == hidden.origin == public.origin == Origin("Secret s", "k", 1)
    assert (public.origin.sensitive, hidden.origin.sensitive) == (False, True)
    assert list(hidden.origin._asdict()) == ["source", "key", "line"]
    for same in (hidden.origin._replace(line=2), copy.deepcopy(hidden.origin)):
        assert same.sensitive
    assert not hidden.origin._replace(sensitive=False).sensitive
    assert not Origin._make(("", "k", 1)).sensitive
    # Manifests are keys of caches, where the secret one must never be taken for the other.
    assert len({public, hidden}) == 2
