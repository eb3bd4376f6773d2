"""A real Apache Kafka broker on loopback, from Apache's Maven artifacts."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from sdp_dagster.backends.spark.session.jars import fetched, read_jars
from sdp_dagster.backends.spark.session.java import find_java
from tests.tools import free_ports

STORE_PASSWORD = "store-Passw0rd"
# Like a real Azure key, it has characters that must be escaped.
ACCESS_KEY = 'hUb+k3y/"q\\=='
_QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx400m"]


@contextmanager
def serve(folder):
    """Yields a broker with three listeners: plain, TLS with a client certificate, and SASL over TLS (Event Hubs)."""
    java, store = find_java(), folder / "store.p12"
    subprocess.run(
        [
            Path(java).resolve().with_name("keytool"),
            *("-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"),
            *("-keystore", store, "-storepass", STORE_PASSWORD),
        ],
        check=True,
        capture_output=True,
    )
    names = ("PLAIN", "TLS", "HUB", "CONTROLLER")
    listeners = {name: f"127.0.0.1:{port}" for name, port in zip(names, free_ports(4), strict=True)}
    login = f"Endpoint=sb://shop.servicebus.windows.net/;SharedAccessKeyName=listen;SharedAccessKey={ACCESS_KEY}"
    quoted = login.replace("\\", "\\\\").replace('"', '\\"')
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{listeners['CONTROLLER']}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAIN",
        "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
        "listener.security.protocol.map": "PLAIN:PLAINTEXT,TLS:SSL,HUB:SASL_SSL,CONTROLLER:PLAINTEXT",
        "listener.name.tls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.hub.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'"user_$ConnectionString"="{quoted}";',
        **{f"ssl.{kind}.location": store for kind in ("keystore", "truststore")},
        **{f"ssl.{kind}.password": STORE_PASSWORD for kind in ("keystore", "truststore")},
        "log.dirs": folder / "data",
        "num.partitions": 2,
        "log.cleaner.dedupe.buffer.size": 2 << 20,
    }
    file = folder / "server.properties"
    file.write_text("".join(f"{key}={value}\n".replace("\\", "\\\\") for key, value in settings.items()))
    jars = fetched(read_jars(Path(__file__).with_name("broker.toml"))["broker"])
    start = [java, *_QUICK, "-cp", os.pathsep.join(map(str, jars))]
    formatting = ["kafka.tools.StorageTool", "format", "-t", "sdp-dagster-test-brokerA", "-c", file]
    subprocess.run([*start, *formatting], check=True, capture_output=True)
    with (folder / "broker.log").open("w") as log:
        process = subprocess.Popen([*start, "kafka.Kafka", file], stdout=log, stderr=log)
    try:
        _await_port(listeners["PLAIN"], process, folder / "broker.log")
        yield SimpleNamespace(plain=listeners["PLAIN"], tls=listeners["TLS"], hub=listeners["HUB"], store=store)
    finally:
        process.kill()
        process.wait()


def _await_port(address, process, log):
    deadline = time.monotonic() + 120
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0:
                return
        assert process.poll() is None, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)
