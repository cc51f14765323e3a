"""A proxy before the daemon that swaps the points A and C of every proof.

The result is well formed, so only the pairing check can tell that it is wrong.

Usage: swap_points.py PORT DAEMON_HOST:PORT
"""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

G1_BYTES = 48
FORWARDED = ("Authorization", "Content-Type")


def swap_points(body: bytes) -> bytes:
    message = json.loads(body)
    proof = bytes.fromhex(message["proof"]["groth16"].removeprefix("0x"))
    a, b, c = proof[:G1_BYTES], proof[G1_BYTES:-G1_BYTES], proof[-G1_BYTES:]
    message["proof"]["groth16"] = "0x" + (c + b + a).hex()
    return json.dumps(message).encode()


class Proxy(BaseHTTPRequestHandler):
    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.endswith("/proof"):
            body = swap_points(body)
        headers = {name: self.headers[name] for name in FORWARDED if name in self.headers}
        with closing(HTTPConnection(sys.argv[2], timeout=60)) as daemon:
            daemon.request(self.command, self.path, body, headers)
            response = daemon.getresponse()
            answer = response.read()
        self.send_response(response.status)
        self.send_header("Content-Type", response.getheader("Content-Type", "text/plain"))
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = forward


if __name__ == "__main__":
    ThreadingHTTPServer(("", int(sys.argv[1])), Proxy).serve_forever()
