"""Serves CockroachDB's two health endpoints over TLS, in their documented formats. It is no database.

/state/POD says what to serve: {"ready": true, "stores": {"1": 0, "2": null}}, where null leaves the metric out.
The certificate is read once, as by a node that has not been told to reload it.
"""

import json
import signal
import socket
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STATE = Path("/state") / socket.gethostname()
WELL = '{"ready": true, "stores": {"1": 0, "2": 0}}'


def metrics(stores: dict[str, int | None]) -> str:
    lines = ["# HELP ranges Number of ranges", "# TYPE ranges gauge"]
    lines += [f'ranges{{node_id="1",store="{store}"}} 64' for store in stores]
    lines += ["# TYPE ranges_underreplicated gauge"]
    lines += [
        f'ranges_underreplicated{{node_id="1",store="{store}"}} {count}'
        for store, count in stores.items()
        if count is not None
    ]
    return "\n".join([*lines, 'sys_uptime{node_id="1"} 7', ""])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        state = json.loads(STATE.read_text() if STATE.exists() else WELL)
        status, body = {
            "/health": (200, "{}"),
            "/health?ready=1": (200, "{}") if state["ready"] else (503, '{"error": "node is shutting down", "code": 14}'),
            "/_status/vars": (200, metrics(state["stores"])),
        }.get(self.path, (404, ""))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/certs/tls.crt", "/certs/tls.key")
    server = ThreadingHTTPServer(("", 8080), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    main()
