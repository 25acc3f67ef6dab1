import hashlib

from reconciler.sources.remote import Access, Pin
from reconciler.sources.remote.index import Entry, parse_index
from tests.harness.webserver import Response
from tests.sources.remote.asking import ANONYMOUS, LOGIN, SECRET, chart, failure, fetch, limited_to, problem


def digest_of(archive):
    return f"sha256:{hashlib.sha256(archive).hexdigest()}"


async def test_a_chart_is_chosen_from_the_index_by_version_range_or_digest(repository, fetcher):
    archives = {
        version: repository.publish({}, version=version) for version in ("1.9.0", "1.10.0", "2.0.0-rc.1")
    }
    url = repository.origin
    for resource, version in (
        (chart(url), "1.10.0"),
        (chart(f"{url}/", "db", name="demo", version="~1.9"), "1.9.0"),
        (chart(f"{url}/demo", "db", version="2.0.0-rc.1"), "2.0.0-rc.1"),
        (chart(f"{url}/index.yaml", digest=digest_of(archives["1.9.0"])), "1.9.0"),
    ):
        pin = await fetcher.resolve(resource, ANONYMOUS, max_age=0)
        assert pin == Pin(version, digest_of(archives[version]))
        assert await fetcher.download(resource, ANONYMOUS, pin) == {"chart.tgz": archives[version]}
    assert "no chart db. Set chart.name to one of: demo" in await failure(fetcher, chart(url, "db"))
    assert "no version that matches 3.x" in await failure(fetcher, chart(url, version="3.x"))
    assert "404 Not Found for /a/b/index.yaml" in await failure(fetcher, chart(f"{url}/a/b"))


async def test_the_index_is_asked_conditionally_and_a_changed_chart_is_seen(repository, fetcher):
    resource = chart(repository.origin)
    repository.publish({"values.yaml": "n: 1"})
    old = await fetcher.resolve(resource, ANONYMOUS, max_age=0)
    repository.requests.clear()
    assert await fetcher.resolve(resource, ANONYMOUS, max_age=0) == old
    assert [repository.answer(request).status for request in repository.requests] == [304]

    archive = repository.publish({"values.yaml": "n: 2"})

    assert "does not match its digest" in await problem(fetcher.download(resource, ANONYMOUS, old))
    assert await fetch(fetcher, resource) == {"chart.tgz": archive}
    assert "no longer lists demo 1.0.0" in await problem(fetcher.download(resource, ANONYMOUS, old))


async def test_a_chart_on_another_host_gets_no_credentials_and_must_be_allowed(
    repository, elsewhere, fetcher
):
    archive = repository.publish({}, url=elsewhere.origin)
    repository.login, elsewhere.intercept = LOGIN, repository.answer
    async with limited_to(repository.host) as strict:
        message = await failure(strict, chart(repository.origin), Access(SECRET))
    assert f"the chart's host {elsewhere.host} is not allowed" in message

    assert await fetch(fetcher, chart(repository.origin), Access(SECRET)) == {"chart.tgz": archive}
    assert [request.headers["Authorization"] for request in elsewhere.requests] == [None]


async def test_an_index_without_digests_that_points_into_a_registry_is_followed(
    repository, registry, fetcher
):
    registry.push_chart({}, "indexed")
    location = f"{registry.url('indexed/demo')}:1.0.0"
    (repository.root / "index.yaml").write_text(
        f"entries: {{demo: [{{version: 1.0.0, urls: ['{location}']}}]}}"
    )
    assert await fetch(fetcher, chart(repository.origin)) == await fetch(fetcher, chart(location))


async def test_an_archive_labelled_as_gzip_encoded_is_taken_as_sent(repository, fetcher):
    archive = repository.publish({})
    labelled = Response(200, archive, {"Content-Encoding": "gzip"})
    repository.intercept = lambda request: labelled if request.path.endswith(".tgz") else None
    assert await fetch(fetcher, chart(repository.origin)) == {"chart.tgz": archive}


async def test_a_web_page_is_no_index_and_plain_http_needs_insecure(repository, fetcher):
    repository.intercept = lambda request: Response(200, b"<html>Sign in: now</html>")
    assert "not a chart repository's index" in await failure(fetcher, chart(repository.origin))
    assert "set insecure: true" in await failure(fetcher, chart(repository.origin, insecure=False))


def test_an_index_is_read_as_yaml_or_json_and_broken_entries_are_passed_over():
    expected = {"a": [Entry("1.10", "", "a.tgz")], "b": []}
    text = b"entries:\n  a:\n  - {version: 1.10, urls: [a.tgz], x: {y: [1]}}\n  - {version: 2}\n  - 7\n  b:\n"
    assert parse_index(text) == expected
    assert parse_index(b'{"entries": {"a": [{"version": "1.10", "urls": ["a.tgz"]}], "b": null}}') == expected
    assert [parse_index(junk) for junk in (b"", b"\xff", b"entries: [", b"[" * 5000)] == [None] * 4


def republish(repository, version):
    """Replaces an archive and leaves the index as it is. Returns the new archive."""
    index = (repository.root / "index.yaml").read_bytes()
    archive = repository.publish({"values.yaml": "rebuilt: true"}, version=version)
    (repository.root / "index.yaml").write_bytes(index)
    return archive


async def test_a_stale_digest_in_the_index_is_passed_by_pinning_the_true_one(repository, fetcher):
    listed = {version: repository.publish({}, version=version) for version in ("1.0.0", "2.0.0")}
    archive, url = republish(repository, "1.0.0"), repository.origin
    true = digest_of(archive)
    for resource in (chart(url, version="1.0.0"), chart(url, digest=digest_of(listed["1.0.0"]))):
        assert f"set chart.version to 1.0.0 and chart.digest to {true}" in await failure(fetcher, resource)

    for fields in (
        {"version": "1.0.0", "digest": true},
        {"version": "1.x", "digest": true},
        {"version": f"1.0.0@{true}"},
        {"version": true},
        {"digest": true},
    ):
        pin = await fetcher.resolve(chart(url, **fields), ANONYMOUS, max_age=0)
        assert pin == Pin("1.0.0", true)
        assert await fetcher.download(chart(url, **fields), ANONYMOUS, pin, fresh=True) == {
            "chart.tgz": archive
        }

    message = await failure(fetcher, chart(url, version="1.0.0", digest=digest_of(b"other")))
    assert f"the archive of 1.0.0 has {true}" in message
    (repository.root / "demo-1.0.0.tgz").write_bytes(listed["1.0.0"])
    changed = fetcher.download(chart(url, digest=true), ANONYMOUS, pin, fresh=True)
    assert "does not match its digest" in await problem(changed)


async def test_a_digest_can_be_pinned_where_the_index_gives_none(repository, fetcher):
    archive = repository.publish({})
    (repository.root / "index.yaml").write_text(
        "entries: {demo: [{version: 2.0.0, urls: [gone.tgz]}, {version: 1.0.0, urls: [demo-1.0.0.tgz]}]}"
    )
    assert await fetch(fetcher, chart(repository.origin, digest=digest_of(archive))) == {"chart.tgz": archive}
