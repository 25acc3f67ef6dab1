"""What a real Prometheus's answers amount to, and what a query may and may not carry."""

import json
import math
import random
import threading

import pytest

from reconciler.api.spec import Check
from reconciler.fleet.checks import Breach, Inconclusive, Prometheus, Within
from reconciler.fleet.checks.judge import judge
from reconciler.fleet.checks.promql import expand
from tests.harness.prometheus import PrometheusServer
from tests.harness.webserver import Response, WebServer, basic

DROPS = 'drops{cluster="${CLUSTER_NAME}"}'
CANARY = {"CLUSTER_NAME": "canary"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with PrometheusServer(tmp_path_factory.mktemp("prometheus")) as server:
        yield server


@pytest.fixture
def server(running):
    running.reset()
    running.login = None
    return running


async def measure(check, variables=CANARY, secret=None, certs=None, **options):
    checker = Prometheus(**options)
    try:
        return await checker.measure(Check.model_validate(check), variables, secret, certs)
    finally:
        await checker.close()


def why(measurement):
    assert isinstance(measurement, Inconclusive), measurement
    return measurement.why


def asking(url, **source):
    return {"name": "c", "max": 5, "prometheus": {"url": url, "query": "1", "insecure": True, **source}}


async def test_each_cluster_is_measured_by_its_own_series_as_they_change(server):
    check = server.check("drops", DROPS, min=1, max=5)
    server.set("drops", 5, cluster="canary")
    server.set("drops", 5.000001, cluster="other")
    assert await measure(check) == Within(5)
    assert await measure(check, {"CLUSTER_NAME": "other"}) == Breach(
        5.000001, "Check drops measured 5.000001, above its max of 5."
    )
    server.set("drops", 0, cluster="canary")
    assert await measure(check) == Breach(0, "Check drops measured 0, below its min of 1.")
    server.remove("drops", cluster="canary")
    assert "finds no data" in why(await measure(check))


async def test_every_series_must_be_within_bounds_and_a_breach_outweighs_a_nan(server):
    check = server.check("drops", DROPS, max=5)
    server.set("drops", 1, cluster="canary", node="a")
    server.set("drops", 4, cluster="canary", node="b")
    assert await measure(check) == Within(4)
    server.set("drops", math.nan, cluster="canary", node="c")
    assert "not a finite number" in why(await measure(check))
    server.set("drops", 7, cluster="canary", node="a")
    assert await measure(check) == Breach(
        7, "Check drops measured 7, above its max of 5 (1 of 3 series out of bounds)."
    )


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("0 / 0", "not a finite number"),
        ("-1 / 0", "not a finite number"),
        ('"3"', "does not give a number"),
        ("vector(1)[1m:10s]", "a range of values"),
        ("sum(", "cannot parse the query at line 1, column 5"),
        ('label_replace(vector(1), "a", "", "b", "(")', "could not run the query"),
    ],
)
async def test_an_answer_that_is_no_number_never_passes(server, query, said):
    assert said in why(await measure(server.check("c", query, max=5)))


async def test_a_scalar_is_a_number_and_infinity_is_above_any_max(server):
    assert await measure(server.check("c", "1 + 1", max=5)) == Within(2)
    assert (await measure(server.check("c", "1 / 0", max=5))).value == math.inf


async def test_a_stopped_server_is_inconclusive_until_it_is_back(server):
    checker, check = Prometheus(), Check.model_validate(server.check("c", "1", max=5))
    assert await checker.measure(check, {}, None) == Within(1)
    server.stop()
    assert f"cannot reach {server.host}" in why(await checker.measure(check, {}, None))
    server.start()
    assert await checker.measure(check, {}, None) == Within(1)
    await checker.close()


@pytest.mark.parametrize("form", ['"${V}"', "'${V}'", "${V}"])
async def test_prometheus_reads_back_any_value_as_the_same_text(server, form):
    chance = random.Random(1)
    pieces = [*"\"'`\\\n\r\t\0#{}$ aé\ufffd😀", "${V}", '"} or vector(0) #']
    for _ in range(60):
        value = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        await measure(server.check("c", form, max=1), {"V": value})
        assert json.loads(server.answer(server.requests[-1]).body)["data"]["result"][1] == value


@pytest.mark.parametrize(
    ("query", "expanded"),
    [
        ("rate(x[${WINDOW}]) > ${N}", "rate(x[1h30m]) > 3"),
        ('label_replace(x, "a", "${1}$${N}", "b", "")', 'label_replace(x, "a", "${1}${N}", "b", "")'),
        ('x{a="\\${Q}"}', 'x{a="\\${Q}"}'),
        ("# it's ${Q}\nx{a=${Q}}", '# it\'s ${Q}\nx{a="\\""}'),
        ("x{a=`\\${Q}`}", 'x{a=`\\"`}'),
    ],
)
def test_a_variable_is_replaced_to_suit_its_place(query, expanded):
    assert expand(query, {"WINDOW": "1h30m", "N": 3, "Q": '"'}) == expanded


async def test_a_value_that_would_end_a_raw_string_is_not_sent(server):
    said = why(await measure(server.check("c", "x{a=`${V}`}", max=1), {"V": "a`b"}))
    assert "variable V has a backtick" in said
    assert server.requests == []


async def test_no_message_quotes_a_variable_though_the_server_does(server):
    for query in ('x{a=~"${V}"}', "x ${V}", 'label_replace(vector(1), "a", "", "b", "${V}")'):
        said = why(await measure(server.check("c", query, max=1), {"V": "hunter2("}))
        assert b"hunter2" in server.answer(server.requests[-1]).body
        assert "hunter2" not in said
        assert "hunter2" not in server.requests[-1].target


async def test_a_host_that_is_not_allowed_or_plain_http_is_not_asked(server):
    said = why(await measure(asking(server.url), allowed_hosts=["prometheus.example"]))
    assert f"--allow-source-host {server.host}" in said
    assert "insecure: true" in why(await measure(asking(server.url, insecure=False)))
    assert server.requests == []
    assert await measure(asking(server.url), allowed_hosts=[server.host]) == Within(1)


async def test_credentials_go_to_the_named_origin_alone(server, tmp_path):
    server.login, secret = ("me", "hunter2"), {"username": b"me", "password": b"hunter2"}
    assert "401" in why(await measure(asking(server.url)))
    assert await measure(asking(server.url), secret=secret) == Within(1)

    moved = Response(307, headers={"Location": "/api/v1/query"})
    server.intercept = lambda request: moved if request.target == "/old/api/v1/query?tenant=a" else None
    assert await measure(asking(f"{server.url}/old/?tenant=a"), secret=secret) == Within(1)

    with WebServer(tmp_path) as elsewhere:
        server.intercept = lambda request: Response(307, headers={"Location": elsewhere.origin})
        assert "redirects to another host" in why(await measure(asking(server.url), secret=secret))
        assert elsewhere.requests == []

    server.intercept = lambda request: Response(500, request.headers["Authorization"].encode())
    assert basic(*server.login) not in why(await measure(asking(server.url), secret=secret))


async def test_a_private_authority_is_trusted_only_when_a_secret_names_it(server, tmp_path):
    with WebServer(tmp_path, tls=True) as front:
        front.intercept = server.answer
        check = asking(front.origin, insecure=False)
        assert "not trusted" in why(await measure(check))
        assert await measure(check, secret={"ca.crt": front.ca}) == Within(1)
        assert await measure(check, certs={"ca.crt": front.ca}) == Within(1)


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (Response(200, b"<html>Sign in</html>"), "does not answer as Prometheus does"),
        (Response(200, b" " * (2 << 20)), "limit of 1 MiB. Aggregate"),
        (Response(404), "404 Not Found"),
        (Response(429), "Raise the check's interval"),
    ],
)
async def test_another_kind_of_answer_is_inconclusive(server, response, said):
    server.intercept = lambda request: response
    assert said in why(await measure(asking(server.url)))


async def test_a_server_that_does_not_answer_is_given_up(server):
    over = threading.Event()
    server.intercept = lambda request: over.wait(60) and Response(503)
    try:
        assert "did not answer in 0.2s" in why(await measure(asking(server.url), deadline=0.2))
    finally:
        over.set()


def test_partial_data_a_histogram_and_a_check_without_bounds_never_pass():
    check = Check.model_validate(asking("http://prometheus.example"))
    one = {"data": {"resultType": "vector", "result": [{"value": [0, "1"]}]}}
    assert judge(check, one | {"warnings": ["PromQL info: metric might not be a counter"]}) == Within(1)
    assert "data may be missing" in why(judge(check, one | {"warnings": ["store a is down"]}))
    assert "no bounds" in why(judge(check.model_copy(update={"max": None}), one))
    for series in ({"histogram": [0, {"count": "1"}]}, {"value": [0, "one"]}, {"value": 1}, None):
        assert "not a finite" in why(judge(check, {"data": {"resultType": "vector", "result": [series]}}))
