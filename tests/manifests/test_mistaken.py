"""A source that holds something other than manifests is told what it holds."""

import json

import pytest

from reconciler.api.errors import Problem, Reason
from reconciler.manifests.read import Entry, read
from reconciler.sandbox.pki import Authority

CIPHER = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]"
SOPS = {"sops": {"mac": CIPHER, "version": "3.9.0", "age": []}}


def refusal(source, key, data):
    with pytest.raises(Problem) as caught:
        read([Entry(source, key, data, source.startswith("Secret"))])
    assert caught.value.reason == Reason.INVALID_MANIFEST
    return str(caught.value)


def encrypted(api_version, kind):
    obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "data": {"a": CIPHER}}
    return json.dumps(obj | SOPS).encode()


def test_certificates_and_credentials_are_named_and_never_quoted():
    pair = Authority("tests").server()
    for source, key, data, what in (
        ("Secret web", "tls.crt", pair.certificate, "the certificate of a TLS Secret"),
        ("Secret web", "tls.key", pair.key, "the key of a TLS Secret"),
        ("Secret web", "ca.crt", pair.certificate, "a certificate or key in PEM form"),
        ("ConfigMap web", "bundle", b"# Ours\n" + pair.certificate, "a certificate or key in PEM form"),
        ("Secret web", ".dockerconfigjson", b'{"auths": {"s3cr3t": {}}}', "a registry's credentials"),
        ("Secret web", "password", b"s3cr3t-pa55word", "a login"),
    ):
        message = refusal(source, key, data)
        assert message.startswith(f"{source}, key {key}, line 1: this is {what}, not a manifest.")
        assert f"kubectl get {source.lower()} -o yaml" in message
        assert not any(line in message for line in data.decode().splitlines())


def test_a_broken_manifest_that_holds_a_certificate_keeps_its_own_error():
    text = b"apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n" + Authority("tests").certificate
    assert "not a manifest" not in refusal("ConfigMap web", "a.yaml", text)


@pytest.mark.parametrize(
    "data",
    [
        encrypted("v1", "Secret"),
        encrypted("apps/v1", "Deployment"),
        encrypted("networking.k8s.io/v1", "Ingress"),
        encrypted(CIPHER, CIPHER),
        json.dumps({"data": CIPHER} | SOPS).encode(),
        f"A={CIPHER}\nsops_mac={CIPHER}\n".encode(),
    ],
)
def test_a_file_encrypted_by_sops_is_refused_with_the_way_round(data):
    message = refusal("GitRepository extras", "a.yaml", data)
    assert "encrypted with SOPS" in message and "sops decrypt" in message


def test_a_custom_resource_may_stay_encrypted_for_an_operator():
    known = read([Entry("", "a.yaml", encrypted("isindir.github.com/v1alpha3", "SopsSecret"))])
    assert known.manifests[0].load()["sops"] == SOPS["sops"] and not known.warnings
    other = read([Entry("", "a.yaml", encrypted("example.com/v1", "Database"))])
    assert len(other.manifests) == 1 and "encrypted with SOPS" in other.warnings[0]
