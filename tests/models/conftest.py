import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        self._send_response_headers(hub.head_faults.pop(0) if hub.head_faults else None)

    def do_GET(self):
        hub, offset = self.server, int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        hub.request_log.append((self.path.rpartition("/")[2], offset))
        fault = hub.faults.pop(0) if hub.faults else None
        body = self._send_response_headers(fault, offset)
        self.wfile.write({"cut": body[: len(body) * 95 // 100], "garbled": body[::-1]}.get(fault, body))

    def _send_response_headers(self, fault, offset=0):
        self.server.headers.append(str(self.headers).lower())
        content = self.server.files.get(self.path.rpartition("/")[2])
        if content is None or isinstance(fault, int):
            self.send_error(fault or 404)
            return b""
        self.send_response(206 if offset else 200)
        if fault != "sign-in":
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest())
        self.send_header("Content-Length", str(len(content) - offset))
        self.end_headers()
        return content[offset:]

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A local model hub and an empty cache.

    Each item of `faults` and `head_faults` injects a fault into one response.
    """
    monkeypatch.setattr("time.sleep", lambda _: None)
    with HTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        server.files, server.faults, server.head_faults, server.request_log, server.headers = {}, [], [], [], []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("EDGE_ARM_MODELS", str(tmp_path / "models"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
