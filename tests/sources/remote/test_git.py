import os
from pathlib import Path

import pytest

from reconciler.sources.remote import Access, Pin, programs
from reconciler.sources.remote import git as fetching
from tests.harness.gitserver import GitServer
from tests.harness.webserver import Response, basic
from tests.sources.remote.asking import LOGIN, SECRET, failure, fetch, git, manifest, problem


@pytest.fixture
def access(server):
    return Access(certs={"ca.crt": server.ca})


@pytest.mark.parametrize("version_2", [True, False])
async def test_a_ref_resolves_to_its_commit_and_gives_that_folder(server, access, fetcher, version_2):
    server.speaks_version_2 = version_2
    first = server.commit("addons", {"base/a.yaml": manifest("1"), "top.yaml": manifest("top")})
    server.git("addons", "tag", "--annotate", "--message=One", "v1")
    second = server.commit("addons", {"base/a.yaml": manifest("2")})

    for ref, commit, name in (
        ("HEAD", second, "2"),
        ("main", second, "2"),
        ("v1", first, "1"),
        (first, first, "1"),
    ):
        resource = git(server.url("addons"), ref=ref, path="base")
        pin = await fetcher.resolve(resource, access, max_age=0)
        assert pin == Pin(ref, commit)
        assert await fetcher.download(resource, access, pin) == {"a.yaml": manifest(name)}


async def test_a_poll_is_one_request_and_a_branch_that_moves_on_does_not_change_a_download(
    server, access, fetcher
):
    resource = git(server.url("addons"), ref="main")
    server.commit("addons", {"a.yaml": manifest("1")})
    pin = await fetcher.resolve(resource, access, max_age=0)
    second = server.commit("addons", {"a.yaml": manifest("2")})
    server.requests.clear()

    assert (await fetcher.resolve(resource, access, max_age=0)).digest == second
    assert len(server.requests) == 1
    assert await fetcher.download(resource, access, pin) == {"a.yaml": manifest("1")}
    assert b"deepen 1" in server.requests[-1].body


async def test_credentials_reach_the_server_and_no_command_line(server, fetcher, monkeypatch):
    commands, run = [], programs.run
    monkeypatch.setattr(
        programs, "run", lambda command, *a, **k: commands.append(command) or run(command, *a, **k)
    )
    server.commit("addons", {"a.yaml": manifest("a")})
    server.login, resource, certs = LOGIN, git(server.url("addons")), {"ca.crt": server.ca}

    assert await fetch(fetcher, resource, Access(SECRET, certs)) == {"a.yaml": manifest("a")}
    assert "fetch" in str(commands)
    assert LOGIN[1] not in str(commands) and basic(*LOGIN) not in str(commands)
    assert "401 Unauthorized" in await failure(fetcher, resource, Access({}, certs))
    assert "certificate is not trusted" in await failure(fetcher, resource, Access(SECRET))


async def test_a_client_certificate_is_shown(server, access, fetcher):
    server.commit("addons", {"a.yaml": manifest("a")})
    resource, certs = git(server.url("addons")), server.require_client_certificate()
    assert await fetch(fetcher, resource, Access(certs=certs)) == {"a.yaml": manifest("a")}
    assert f"cannot reach {server.host}" in await failure(fetcher, resource, access)


async def test_a_repository_of_sha256_hashes_is_read(server, access, fetcher):
    server.git("addons", "init", "--object-format=sha256")
    server.commit("addons", {"a.yaml": manifest("a")})
    assert await fetch(fetcher, git(server.url("addons")), access) == {"a.yaml": manifest("a")}


async def test_a_moved_repository_is_followed_with_credentials_only_on_its_own_host(
    server, tmp_path, fetcher
):
    server.commit("new", {"a.yaml": manifest("here")})
    server.login = LOGIN
    with GitServer(tmp_path / "other") as other:
        other.commit("new", {"a.yaml": manifest("there")})
        moves = {"/renamed/info/refs": "", "/away/info/refs": other.origin}

        def moved(request):
            if request.path not in moves:
                return None
            return Response(301, headers={"Location": f"{moves[request.path]}/new/info/refs?{request.query}"})

        server.intercept = moved
        access = Access(SECRET, {"ca.crt": server.ca + other.ca})
        assert await fetch(fetcher, git(server.url("renamed")), access) == {"a.yaml": manifest("here")}
        assert await fetch(fetcher, git(server.url("away")), access) == {"a.yaml": manifest("there")}
        assert {request.headers["Authorization"] for request in other.requests} == {None}


async def test_a_wrong_repository_ref_or_path_is_named_with_its_fix(server, access, fetcher):
    commit = server.commit("addons", {"docs/README.md": "Hello"})
    server.git("addons", "tag", "twice")
    server.git("addons", "branch", "twice")
    server.commit("addons", {})
    server.git("addons", "branch", "--force", "twice")
    url = server.url("addons")
    for resource, said in (
        (git(server.url("nothing")), "404 Not Found for /nothing"),
        (git(url, ref="mai"), "has no branch or tag mai"),
        (git(url, ref=commit[:8]), "hash in full"),
        (git(url, ref="--help"), "is no branch, tag or full commit hash"),
        (git(url, ref="twice"), "refs/heads/twice or refs/tags/twice"),
        (git(url, ref="1" * 40), "does not have the commit"),
        (git(url, path="base"), "no folder base. Correct path; its top folder holds: docs"),
        (git(url, path="docs"), "holds no .yaml"),
    ):
        assert said in await failure(fetcher, resource, access)
    assert "is no digest" in await problem(fetcher.download(git(url), access, Pin("main", "--all")))


async def test_links_are_followed_inside_the_repository_only(server, access, fetcher, tmp_path):
    (tmp_path / "private.yaml").write_bytes(manifest("private"))
    links = {
        "in/a.yaml": Path("../shared/a.yaml"),
        "in/loop": Path("."),
        "out/b.yaml": tmp_path / "private.yaml",
    }
    server.commit("addons", {"shared/a.yaml": manifest("a"), **links})
    assert await fetch(fetcher, git(server.url("addons"), path="in"), access) == {"a.yaml": manifest("a")}
    assert "the link out/b.yaml leads outside" in await failure(
        fetcher, git(server.url("addons"), path="out"), access
    )


async def test_an_overlay_is_built_with_its_base(server, access, fetcher):
    files = {"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": manifest("a")}
    server.commit("addons", files | {"prod/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-"})
    built = await fetch(fetcher, git(server.url("addons"), path="prod"), access)
    assert built == {"kustomization.yaml": manifest("prod-a")}


async def test_a_commit_past_the_limit_is_refused(server, access, fetcher, monkeypatch):
    monkeypatch.setattr(fetching, "LARGEST_PACK", 1 << 20)
    server.commit("addons", {"a.yaml": manifest("a"), "video": os.urandom(3 << 20)})
    assert "larger than the limit of 1 MiB" in await failure(fetcher, git(server.url("addons")), access)


async def test_a_server_that_answers_only_git_clients_is_reached(server, access, fetcher):
    """GitHub does that for a URL without .git."""
    server.commit("addons", {"a.yaml": manifest("a")})
    server.intercept = lambda request: (
        None if request.headers["User-Agent"].startswith("git/") else Response(404)
    )
    assert await fetch(fetcher, git(server.url("addons")), access) == {"a.yaml": manifest("a")}
