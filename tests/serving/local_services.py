"""Stand-ins, on loopback, for services that the server calls."""

import contextlib
import http.server
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def service(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        running.address = f"127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        try:
            yield running
        finally:
            running.shutdown()
