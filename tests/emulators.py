"""Runs the emulators of Cloud Storage and S3 on 127.0.0.1, and a proxy that puts faults between them and qajax."""

import http.client
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from qajax.files.buckets import client

BUCKET = "my-bucket"
DROP = "drop"
"""The reply of a proxy's `fault` that closes the connection, as a broken network does."""

_ENDPOINTS = {"gs": "STORAGE_EMULATOR_HOST", "s3": "AWS_ENDPOINT_URL_S3"}
_COMMANDS = {
    "gs": ["gcp_storage_emulator", "start", "--in-memory", "--quiet", "--default-bucket", BUCKET],
    "s3": ["moto.server"],
}
# By default only five connections can wait, and each further one costs its client a second.
_LAUNCH = (
    "import runpy, socketserver, sys; socketserver.TCPServer.request_queue_size = 128; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)
# No client may look for real credentials or report its use, and every request must stay on this machine.
_VARIABLES = {
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "no_proxy": "127.0.0.1",
}


def variables(scheme, port):
    return _VARIABLES | {_ENDPOINTS[scheme]: f"http://127.0.0.1:{port}"}


def point_at(scheme, port, patch):
    """Makes this process, and those that it starts, use the service on `port`."""
    for name, value in variables(scheme, port).items():
        patch.setenv(name, value)
    client._file_system.cache_clear()


@contextmanager
def emulator(scheme):
    """Yields the port of a service that has one empty bucket."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", _LAUNCH, *_COMMANDS[scheme], "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, f"{command} has ended."
                with suppress(ConnectionError):
                    _send(port, *(("PUT", f"/{BUCKET}") if scheme == "s3" else ("GET", "/")))
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


def _send(port, method, path, body=b"", headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.getheaders(), reply.read()
    finally:
        connection.close()


@contextmanager
def proxy(port, fault):
    """Yields the port of a proxy, which calls `fault(method, subject)` before it passes a request on.

    `subject` has the request's path and the start of its body, one of which names the object. `fault` may wait, and
    may return a status to reply with, or `DROP`.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            name = body[:300].partition(b"}")[0].decode("latin-1") if "uploadType" in self.path else ""
            if (status := fault(self.command, f"{unquote(self.path)} {name}")) == DROP:
                self.close_connection = True
                return
            given = {key: value for key, value in self.headers.items() if key != "Expect"}
            status, headers, content = (
                (status, [], b"") if status else _send(port, self.command, self.path, body, given)
            )
            self.send_response_only(status)
            kept = {
                key.lower(): value for key, value in headers if key.lower() not in ("connection", "transfer-encoding")
            }
            for key, value in ({"content-length": len(content)} | kept).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A killed client leaves a broken pipe.
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def upload(local, url):
    """Copies a file or a folder into a bucket, as a cloud's own tool would, and returns `url`."""
    for path in filter(lambda path: path.is_file(), (local, *local.rglob("*"))):
        client.write(url + path.as_posix().removeprefix(local.as_posix()), path)
    return url
