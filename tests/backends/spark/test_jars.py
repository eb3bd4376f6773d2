"""Fetching jars from a company's mirror, which has a login and a certificate of its own."""

import hashlib
import threading

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server, make_ssl_devcert

from sdp_dagster.backends.spark.session.jars import Jar, fetched
from sdp_dagster.errors import EngineError

JAR = Jar("io.shop", "tools", "1.0", hashlib.sha256(b"classes").hexdigest())


@Request.application
def repository(request):
    if not request.authorization or request.authorization.password != "hunter2@":
        return Response(status=401)
    return Response(b"classes", 200 if request.path == "/maven/io/shop/tools/1.0/tools-1.0.jar" else 404)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Gives the mirror's URL. The machine trusts its certificate."""
    certificate, key = make_ssl_devcert(str(tmp_path / "company"), host="localhost")
    server = make_server("127.0.0.1", 0, repository, ssl_context=(certificate, key))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"https://me:hunter2%40@localhost:{server.server_port}/maven/"
    monkeypatch.setenv("SDP_MAVEN_MIRROR", url)
    monkeypatch.setenv("SDP_JARS_DIR", str(tmp_path / "jars"))
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    yield url
    server.shutdown()


def test_the_machines_certificates_and_the_mirrors_login_are_used(mirror):
    assert [path.read_bytes() for path in fetched([JAR])] == [b"classes"]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("SSL_CERT_FILE", lambda url: "none.pem", "certificate verify failed"),
        ("SDP_MAVEN_MIRROR", lambda url: url.replace("%40", "-old"), "UNAUTHORIZED"),
        ("SDP_MAVEN_MIRROR", lambda url: url + "other", "NOT FOUND"),
        ("SDP_MAVEN_MIRROR", lambda url: url.removeprefix("https://"), "unknown url type"),
    ],
)
def test_a_failure_names_its_cause_and_not_the_password(mirror, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value(mirror))

    with pytest.raises(EngineError, match=f"{cause}.*io.shop:tools:1.0") as raised:
        fetched([JAR])

    assert "hunter2" not in str(raised.value)
