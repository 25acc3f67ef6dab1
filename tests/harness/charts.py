"""Charts made by the real helm, and an HTTP chart repository that serves them.

with ChartRepository(tmp_path / "charts") as repository:
    repository.publish(DATABASE, version="1.2.0")
    chart = {"url": repository.origin, "name": "database", "insecure": True}
"""

import hashlib
import shutil
import tempfile
from pathlib import Path

from tests.harness.manifests import daemonset, to_yaml
from tests.harness.programs import ROOT, program, run
from tests.harness.webserver import Response, WebServer

DATABASE = ROOT / "samples" / "database" / "chart"


def write_files(folder, files):
    """`files` maps a path to text or bytes, to a Path for a link to it, or to None to delete it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def tool(name, *arguments, home, env=None, **options):
    """Runs a program with a home of its own, so that the developer's settings and logins play no part."""
    places = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(home))
    return run(
        [program(name), *arguments], env={**places, "DOCKER_CONFIG": str(home), **(env or {})}, **options
    )


def package(chart, parent, *, name="demo", version=None):
    """The path of a new archive. `chart` is a chart's folder, or its files; Chart.yaml is optional."""
    work = Path(tempfile.mkdtemp(dir=parent))
    if isinstance(chart, dict):
        chart = write_files(
            work / name, {"Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n"} | chart
        )
    tool("helm", "package", chart, "-d", work, *(["--version", version] if version else []), home=work)
    return next(work.glob("*.tgz"))


class ChartRepository(WebServer):
    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.root = write_files(self.folder / "served", {})

    def publish(self, chart, *, url=None, **options):
        """Packages the chart and writes the index again, with links under `url`. Returns the archive."""
        archive = Path(shutil.copy(package(chart, self.folder, **options), self.root))
        tool("helm", "repo", "index", self.root, *(["--url", url] if url else []), home=self.folder)
        return archive.read_bytes()

    def answer(self, request):
        path = self.root / request.path.lstrip("/")
        if path.parent != self.root or not path.is_file():
            return Response(404)
        content = path.read_bytes()
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if request.headers.get("If-None-Match") == tag:
            return Response(304, headers={"ETag": tag})
        return Response(200, content, {"ETag": tag})


PASSWORD = """
apiVersion: v1
kind: Secret
metadata: {name: password}
data: {password: {{ randAlphaNum 16 | b64enc }}}
"""


def agent_chart(*objects, image="agent:1"):
    """A DaemonSet and a generated password."""
    templates = [PASSWORD, daemonset("agent", image=image), *objects]
    return {f"templates/{number}.yaml": to_yaml(template) for number, template in enumerate(templates)}


def helm_chart(repository, version="1.0.0", **chart):
    """The resource of the release `demo`."""
    chart |= {"url": repository.origin, "name": "demo", "version": version, "insecure": True}
    return {"kind": "HelmChart", "name": "demo", "chart": chart}
