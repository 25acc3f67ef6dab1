import base64
import json
from dataclasses import replace
from urllib.parse import parse_qs

import pytest
from yarl import URL

from reconciler.api.errors import UserError
from reconciler.sources.remote import Access
from reconciler.sources.remote.hosts import Hosts
from reconciler.sources.remote.login import login_for
from reconciler.sources.remote.model import Failure
from reconciler.sources.remote.registry import split_reference
from tests.harness.registry import Registry
from tests.harness.webserver import Response, WebServer, basic
from tests.sources.remote.asking import LOGIN, SECRET, artifact, failure, fetch, limited_to, manifest, problem

FILES = {"a.yaml": manifest("a")}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("private"), tls=True, login=LOGIN, tokens=True) as registry:
        registry.push_oras("team/policies:latest", FILES)
        yield registry


@pytest.fixture
def private(guarded):
    guarded.reset()
    guarded.token_service.reset()
    guarded.token_service.lifetime = 300
    return guarded


def policies(registry):
    return artifact(registry.url("team/policies"), insecure=False)


def docker(auths):
    return {".dockerconfigjson": json.dumps({"auths": auths}).encode()}


async def test_one_token_serves_until_it_expires_and_the_password_goes_only_to_its_service(private, fetcher):
    auth = base64.b64encode(":".join(LOGIN).encode()).decode()
    access = Access(docker({private.host: {"auth": auth}}), {"ca.crt": private.ca})
    assert await fetch(fetcher, policies(private), access) == FILES
    assert len(private.token_service.requests) == 1
    assert basic(*LOGIN) not in [request.headers["Authorization"] for request in private.requests]

    private.requests.clear()
    await fetcher.resolve(policies(private), access, max_age=0)
    assert (len(private.requests), len(private.token_service.requests)) == (1, 1)


async def test_an_expired_token_is_renewed_before_the_registry_is_asked(private, fetcher):
    private.token_service.lifetime = 0
    for _ in range(3):
        await fetcher.resolve(policies(private), Access(SECRET | {"ca.crt": private.ca}), max_age=0)
    assert (len(private.requests), len(private.token_service.requests)) == (4, 3)


async def test_an_identity_token_is_exchanged_at_the_token_service(private, fetcher):
    service = private.token_service
    service.intercept = lambda request: (
        service.answer(request) if b"refresh_token=t0k" in request.body else None
    )
    access = Access(docker({private.host: {"identitytoken": "t0k"}}), {"ca.crt": private.ca})
    assert await fetch(fetcher, policies(private), access) == FILES


async def test_the_token_is_asked_for_the_scope_that_the_registry_names(private, fetcher):
    private.intercept = lambda request: private.answer(
        replace(request, target=request.target.replace("/v2/mirror/", "/v2/"))
    )
    resource = artifact(private.url("mirror/team/policies"), insecure=False)
    assert await fetch(fetcher, resource, Access(SECRET, {"ca.crt": private.ca})) == FILES
    scopes = ["repository:team/policies:pull", "repository:mirror/team/policies:pull"]
    assert [parse_qs(request.query)["scope"] for request in private.token_service.requests] == [scopes]

    private.token_service.intercept = lambda request: Response(401)
    await failure(
        fetcher, resource, Access(docker({private.host: {"identitytoken": "t"}}), {"ca.crt": private.ca})
    )
    assert parse_qs(private.token_service.requests[-1].body.decode())["scope"] == [" ".join(scopes)]


async def test_a_set_without_the_credentials_gets_nothing_from_the_caches(private, fetcher):
    resource, certs = policies(private), {"ca.crt": private.ca}
    pin = await fetcher.resolve(resource, Access(SECRET, certs), max_age=60)
    await fetcher.download(resource, Access(SECRET, certs), pin)

    for secret, advice in (
        ({}, "name its credentials in secretRef"),
        (SECRET | {"password": b"s3cr3t-but-wrong"}, "Check the credentials"),
        (docker({"other.example": {"username": "robot", "password": LOGIN[1]}}), "has no credentials for"),
    ):
        assert advice in await problem(fetcher.resolve(resource, Access(secret, certs), max_age=60))
        assert "401 Unauthorized" in await problem(fetcher.download(resource, Access(secret, certs), pin))


async def test_a_private_authority_must_be_named_and_be_pem(private, fetcher):
    assert "Name its authority in certSecretRef" in await failure(fetcher, policies(private), Access(SECRET))
    assert "is not PEM" in await failure(fetcher, policies(private), Access(SECRET, {"ca.crt": b"s3cr3t"}))
    assert "has no ca.crt" in await failure(
        fetcher, policies(private), Access(SECRET, {"ca.pem": private.ca})
    )


async def test_a_token_service_must_be_an_allowed_host(private):
    async with limited_to(private.host) as fetcher:
        message = await failure(fetcher, policies(private), Access(SECRET, {"ca.crt": private.ca}))
    assert f"token service {private.token_service.host} is not allowed" in message
    assert private.token_service.requests == []


async def test_nothing_is_downgraded_to_plain_http(private, elsewhere, fetcher):
    access = Access(SECRET, {"ca.crt": private.ca})
    for response in (
        Response(307, headers={"Location": f"{elsewhere.origin}/"}),
        Response(401, headers={"WWW-Authenticate": f'Bearer realm="{elsewhere.origin}/token"'}),
    ):
        private.intercept = lambda request, response=response: response
        assert "would be asked over plain HTTP" in await failure(fetcher, policies(private), access)
    assert elsewhere.requests == []


async def test_basic_credentials_do_not_follow_a_redirect_nor_answer_its_challenge(
    registry, tmp_path, elsewhere, fetcher
):
    registry.push_oras("fronted:latest", FILES)
    with WebServer(tmp_path / "front", login=LOGIN) as front:
        front.answer = lambda request: Response(307, headers={"Location": elsewhere.origin + request.path})
        resource = artifact(f"oci://{front.host}/fronted")
        elsewhere.intercept = registry.answer
        assert await fetch(fetcher, resource, Access(SECRET)) == FILES

        challenge = {"WWW-Authenticate": f'Bearer realm="{elsewhere.origin}/token"'}
        elsewhere.intercept = lambda request: Response(401, headers=challenge)
        assert "not sent on to another host" in await failure(fetcher, resource, Access(SECRET))
    assert {request.headers["Authorization"] for request in elsewhere.requests} == {None}


@pytest.mark.parametrize(
    ("url", "user"),
    [
        ("https://a.example/team/db", "team"),
        ("https://a.example/teams/db", "host"),
        ("https://b.example/db", "any"),
        ("https://a.example:5000/db", "port"),
        ("https://x.b.example/db", None),
        ("https://a.example.org/db", None),
    ],
)
def test_the_narrowest_docker_entry_for_the_host_is_used(url, user):
    keys = {
        "https://a.example/v1/": "host",
        "a.example/team": "team",
        "*.example": "any",
        "a.example:5000": "port",
    }
    secret = docker({key: {"username": name, "password": "p"} for key, name in keys.items()})
    assert login_for(Access(secret), URL(url)).authorization == (basic(user, "p") if user else "")


@pytest.mark.parametrize(
    "secret", [{".dockerconfigjson": b"{s3cr3t"}, {"pass": b"s3cr3t"}, {"bearerToken": b"s3cr3t\nx"}]
)
async def test_a_secret_that_cannot_be_used_is_explained_without_its_values(elsewhere, fetcher, secret):
    assert "secretRef" in await failure(fetcher, artifact(f"oci://{elsewhere.host}/a"), Access(secret))
    assert elsewhere.requests == []
    assert "s3cr3t" not in repr(Access(secret, secret, secret))


def test_host_patterns_match_whole_names_and_ports():
    hosts = Hosts(["*.example.com", "Registry.test:5000", "git.test", "[::1]:443"])
    for url in (
        "https://a.b.example.com",
        "http://registry.test:5000",
        "https://GIT.test.:8",
        "https://[::1]",
    ):
        hosts.check(URL(url))
    for url in (
        "https://example.com",
        "https://badexample.com",
        "https://registry.test",
        "https://git.test.org",
    ):
        with pytest.raises(Failure, match="is not allowed"):
            hosts.check(URL(url))
    with pytest.raises(UserError, match="is not a host"):
        Hosts(["https://git.test"])


@pytest.mark.parametrize("host", ["docker.io", "Docker.io:443", "index.docker.io", "registry-1.docker.io"])
@pytest.mark.parametrize("server", ["https://index.docker.io/v1/", "docker.io", "registry-1.docker.io"])
def test_each_name_of_docker_hub_leads_to_its_api_and_finds_its_credentials(host, server):
    url, tag, _ = split_reference(f"oci://{host}/team/db:1.0", insecure=False)
    assert (url, tag) == (URL("https://registry-1.docker.io/team/db"), "1.0")
    secret = docker({server: {"username": "hub", "password": "p"}})
    assert login_for(Access(secret), url).authorization == basic("hub", "p")


@pytest.mark.parametrize("host", ["docker.io.example", "mydocker.io", "docker.io:5000", "a.example"])
def test_docker_hubs_credentials_go_to_no_other_host(host):
    url = split_reference(f"oci://{host}/team/db", insecure=False)[0]
    assert url == URL(f"https://{host}/team/db")
    secret = docker({"https://index.docker.io/v1/": {"username": "hub", "password": "p"}})
    assert login_for(Access(secret), url).authorization == ""


def test_an_entry_for_the_very_host_wins_over_another_name_of_docker_hub():
    keys = {"https://index.docker.io/v1/": "alias", "registry-1.docker.io": "own", "docker.io/team": "team"}
    access = Access(docker({key: {"username": name, "password": "p"} for key, name in keys.items()}))
    for path, user in (("other/db", "own"), ("team/db", "team")):
        url = URL(f"https://registry-1.docker.io/{path}")
        assert login_for(access, url).authorization == basic(user, "p")
