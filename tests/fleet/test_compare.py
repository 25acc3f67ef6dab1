from reconciler.api.resources import Chart, ValuesFrom
from reconciler.api.spec import Variable
from reconciler.operations.revision_diff import compare
from reconciler.sources.render import Renderer
from reconciler.sources.revision import CHART_ARCHIVE, Revision, Shape, Source, SourceInfo, values_file


def with_password(password):
    chart = Chart(url="oci://registry.example/db", values_from=[ValuesFrom(kind="Secret", name="db")])
    info = SourceInfo(kind="HelmChart", name="db", hash=password, digest="sha256:0", chart=chart)
    files = {CHART_ARCHIVE: b"", values_file(0): f"dsn: db://app:{password}@${{HOST}}/app".encode()}
    shape = Shape(variables=[Variable(name="HOST", value="db.example")], shared={"HOST": "db.example"})
    return Renderer(Revision(shape, (Source(info, files),)))


def test_a_chart_value_from_a_secret_is_masked_though_a_variable_changes_its_text():
    (edit,) = compare(with_password("old-password"), with_password("new-password"))
    assert edit.fields == [("HelmChart db.values.dsn", "***", "***")]
