"""Servers on loopback, each started by a fixture and stopped by it."""

import http.client
import itertools
import json
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import requests
from apache_beam.io.filesystems import FileSystems

from beam_pipeline import storage
from tests.helpers import REPOSITORY, wait_until

S3_KEY, S3_SECRET = "test-key", "test-secret"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    process = psutil.Popen(
        list(map(str, command)), **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    )

    def is_up():
        assert process.poll() is None, f"{command} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_up)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@contextmanager
def http_server(handler):
    class Server(ThreadingHTTPServer):
        request_queue_size = 512

        def handle_error(self, request, address):
            """Clients that are killed hang up."""

    server = Server(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, data, headers=(("Content-Type", "application/json"),), cut=False):
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        is_head = self.command == "HEAD"
        self.send_header("Content-Length", dict(headers).get("Content-Length", 0) if is_head else len(data))
        self.end_headers()
        self.wfile.write(b"" if is_head else data[: len(data) // 2] if cut else data)
        self.close_connection = cut


class Proxy:
    """Logs each request, and lets `fault(method, path)` spoil it: "drop", "cut", "lose" or "flip" it,
    or answer with a status, or with a status and a body.
    """

    def __init__(self):
        self.requests = []
        self.fault = lambda method, path: None
        self.delay = lambda method, path: 0
        self.rewrite = lambda path: path
        self.edit = lambda path, data: data  # of an answer
        self.refusal = lambda headers: None  # as `fault`
        self.status = lambda status: status  # of an answer

    def handler(self, upstream):
        proxy = self

        class Handler(QuietHandler):
            def forward(self):
                body = self.body()
                proxy.requests.append((self.command, self.path))
                time.sleep(proxy.delay(self.command, self.path))
                fault = proxy.fault(self.command, self.path) or proxy.refusal(self.headers)
                if isinstance(fault, tuple):
                    return self.answer(*fault)
                if fault and isinstance(fault, int):
                    return self.answer(fault, b'{"error": {"code": %d, "message": "injected"}}' % fault)
                if fault != "drop":
                    if fault == "flip":
                        body = body[:-60] + bytes([body[-60] ^ 1]) + body[-59:]
                    connection = http.client.HTTPConnection(upstream)
                    connection.request(self.command, proxy.rewrite(self.path), body, dict(self.headers))
                    response = connection.getresponse()
                    data = proxy.edit(self.path, response.read())
                    connection.close()
                    if (status := proxy.status(response.status)) != response.status:
                        return self.answer(status, b"")
                    if fault != "lose":
                        return self.answer(response.status, data, response.getheaders(), cut=fault == "cut")
                self.close_connection = True

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_PATCH = forward

        return Handler


@contextmanager
def proxy_to(host):
    proxy = Proxy()
    with http_server(proxy.handler(host.removeprefix("http://"))) as port:
        proxy.url = f"http://127.0.0.1:{port}"
        yield proxy


def new_bucket(host):
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    requests.post(f"{host}/storage/v1/b?project=test", json={"name": name}, timeout=30).raise_for_status()
    return f"gs://{name}"


def upload(folder, target):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            storage.at(target).write(f"{target}/{path.relative_to(folder).as_posix()}", path.read_bytes())


def emulator_command(port):
    return [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", "127.0.0.1", "--port", port, "--in-memory"]


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    port = free_port()
    with serving(emulator_command(port), port, cwd=tmp_path_factory.mktemp("emulator")):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def bucket(emulator, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator)
    return new_bucket(emulator)


@pytest.fixture
def proxy(emulator, bucket, monkeypatch):
    with proxy_to(emulator) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        monkeypatch.setenv("SHARDWRIGHT_RETRY_SECONDS", "3")
        yield proxy


@pytest.fixture(scope="session")
def strict_emulator():
    """Unlike the default suite's emulator, fake-gcs-server enforces preconditions."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    flags = f"-scheme http -host 127.0.0.1 -port {port} -backend memory -external-url {url} -log-level error"
    with serving([REPOSITORY / ".cache/bin/fake-gcs-server", *flags.split()], port):
        yield url


@pytest.fixture
def strict_bucket(strict_emulator, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", strict_emulator)
    return new_bucket(strict_emulator)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("minio")
    settings = {"ROOT_USER": S3_KEY, "ROOT_PASSWORD": S3_SECRET, "UPDATE": "off", "BROWSER": "off"}
    environment = {f"MINIO_{name}": value for name, value in settings.items()} | {"HOME": str(folder)}
    command = [REPOSITORY / ".cache/minio/bin/minio", "server", "--address", f"127.0.0.1:{port}", folder / "data"]
    with serving(command, port, env=environment):
        url = f"http://127.0.0.1:{port}"
        wait_until(lambda: requests.get(f"{url}/minio/health/cluster", timeout=30).ok)
        yield url


def s3_environment():
    """Only Beam's flag leads to the server; a process that missed it would find this closed port."""
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "DEFAULT_REGION": "us-east-1"}
    settings |= {"ACCESS_KEY_ID": S3_KEY, "SECRET_ACCESS_KEY": S3_SECRET}
    return {f"AWS_{name}": value for name, value in settings.items()}


def use_s3(monkeypatch, url, **options):
    monkeypatch.setenv("SHARDWRIGHT_FILE_SYSTEM_OPTIONS", json.dumps({"s3_endpoint_url": url, **options}))
    FileSystems.set_options(None)  # an earlier test's flags would overrule the variable


@pytest.fixture
def s3_bucket(minio, monkeypatch):
    for name, value in s3_environment().items():
        monkeypatch.setenv(name, value)
    use_s3(monkeypatch, minio)
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    storage.at(f"s3://{name}")._client.create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def s3_proxy(minio, s3_bucket, monkeypatch):
    with proxy_to(minio) as proxy:
        use_s3(monkeypatch, proxy.url)
        monkeypatch.setenv("SHARDWRIGHT_RETRY_SECONDS", "1")
        yield proxy


@pytest.fixture
def shaky_s3_bucket(s3_bucket, s3_proxy):
    """Every fourth request is spoilt."""
    faults = itertools.cycle(fault for kind in (503, "cut", "drop", "lose") for fault in (kind, None, None, None))
    s3_proxy.fault = lambda method, path: next(faults)
    return s3_bucket
