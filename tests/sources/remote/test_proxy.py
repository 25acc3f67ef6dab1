"""Which proxy a source is reached through. The answers are those of Go's http.ProxyFromEnvironment."""

import pytest
from yarl import URL

from reconciler.sources.remote.hosts import proxy_for

PROXY = "http://proxy.test:3128"
CASES = [
    # NO_PROXY, the hosts that are reached directly, and those that are not.
    ("", "localhost 127.0.0.9:5000 [::1] [::ffff:127.0.0.1]", "a.test 10.0.0.1"),
    ("a.test, *", "b.test 10.0.0.1", ""),
    ("corp.example", "corp.example a.b.corp.example:8443 CORP.example", "mycorp.example corp.example.org"),
    (".corp.example", "a.corp.example", "corp.example"),
    ("*.corp.example", "a.corp.example a.b.corp.example", "corp.example mycorp.example"),
    ("*corp.example", "", "corp.example mycorp.example"),
    (" A.Test:443 ,,b.test:5000", "a.test x.b.test:5000", "a.test:5000 b.test"),
    ("10.0.0.0/8", "10.1.2.3 10.1.2.3:5000 [::ffff:10.0.0.1]", "11.0.0.1 10.example [fd00::1]"),
    ("10.1.2.3/16", "10.1.9.9", "10.2.0.1"),
    ("fd00::/8", "[fd12::1]:5000", "[fe00::1] 10.0.0.1"),
    ("10.0.0.1,10.0.0.2:5000", "10.0.0.1:8 10.0.0.2:5000", "10.0.0.2 110.0.0.1"),
    ("fd00::1,[fd00:0::2]:5000", "[fd00::1] [fd00::2]:5000", "[fd00::2]"),
    ("0.1,10.*,10.0.0.0/255.0.0.0,10.0.0.0/99,:443,https://a.test", "", "10.0.0.1 a.test"),
    ("bücher.example", "bücher.example a.xn--bcher-kva.example", "bucher.example"),
]


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(("no_proxy", "direct", "proxied"), CASES)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), PROXY)
    assert {host: proxy_for(URL(f"https://{host}")) for host in expected} == expected


def test_each_scheme_has_its_variable_and_upper_case_wins(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", ".inside.test")
    assert proxy_for(URL("https://git.test")) == PROXY
    assert proxy_for(URL("http://git.test")) is None
    assert proxy_for(URL("https://git.inside.test")) is None
    monkeypatch.setenv("HTTPS_PROXY", "https://upper.test")
    monkeypatch.setenv("NO_PROXY", "")
    assert proxy_for(URL("https://git.test")) == "https://upper.test"
    assert proxy_for(URL("https://git.inside.test")) is None
