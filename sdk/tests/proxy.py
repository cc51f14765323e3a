"""A bad network and a lying operator, in front of a real daemon, for the tests of all three SDKs.

Each test has a base URL of its own, `PROXY/NAME`, which is honest until told otherwise:

    GET /v1/_become/BEHAVIOUR    from now on, one of the methods of `Behaviours`
    GET /v1/_seen                each request or group that was posted, as `[seconds, body]`
    GET /v1/_rotate              restarts the daemon with a new operator's key
"""

import http.client
import json
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Session:
    behaviour: str = "honest"
    seen: list = field(default_factory=list)
    calls: int = 0
    drops: int = 0
    last_receipt: dict | None = None


def flip(digits):
    return digits[:-1] + ("1" if digits.endswith("0") else "0")


class Behaviours:
    """`self.tries` counts the posts of this body, this one included. It is 0 for a GET."""

    def honest(self):
        status, answer = self.forward()
        if self.tries and status == 200:
            self.session.last_receipt = answer
        self.answer(status, answer)

    def flaky(self):
        """Loses each request once, then its answer, then half of its answer; and some GETs."""
        if self.tries == 2:
            self.forward()
        if self.tries in (1, 2) or not self.tries and self.session.calls % 3 == 0:
            self.drop()
        elif self.tries == 3:
            self.answer(*self.forward(), cut=True)
        else:
            self.honest()

    def clips(self) -> None:
        """Ends a stream early and cleanly, as a proxy does that speaks HTTP/1.0 to the daemon."""
        self.honest()

    def busy(self):
        match self.tries:
            case 1:
                self.problem(408, "timeout", retryable=True)
            case 2:
                self.problem(429, "backlog", retryable=True, retry_after=1)
            case 3:
                self.answer(503, "a proxy's own words")
            case _:
                self.honest()

    def deaf(self):
        """No request arrives."""
        self.lose() if self.tries else self.honest()

    def mute(self):
        """Every request runs, and its answer is lost."""
        if not self.tries:
            return self.honest()
        self.forward()
        self.lose()

    def lose(self):
        """Drops a first try, and then asks for a pause that outlasts any timeout. So the caller gives up at
        its second try, however long it took to get there."""
        if self.tries == 1:
            self.drop()
        else:
            self.problem(429, "busy", retryable=True, retry_after=86_400)

    def hangs(self):
        """No request arrives, and the connection stays silent until the caller hangs up."""
        if not self.tries:
            return self.honest()
        with suppress(OSError):
            self.rfile.read(1)
        self.drop()

    def revokes(self):
        """A request runs, its answer is lost, and then the token is no good."""
        if self.tries == 1:
            self.forward()
            self.drop()
        else:
            self.problem(401, "unauthorized") if self.tries else self.honest()

    def stale(self):
        """Says that nonce 0 is next until a request has been posted, as if a rival were ahead."""
        if self.route.startswith("/v1/homes/") and not self.session.seen:
            self.answer(200, self.forward()[1] | {"next_nonce": 0})
        else:
            self.honest()

    def collects(self):
        """Keeps the first request, says that its nonce is used, and offers a later one."""
        if self.tries and self.body == self.session.seen[0][1]:
            self.problem(409, "nonce_used")
        elif self.route.startswith("/v1/homes/") and self.session.seen:
            self.answer(200, self.forward()[1] | {"next_nonce": 7})
        else:
            self.honest()

    def collects_after_running(self):
        """Runs a request and says that its nonce is used, so the receipt for the nonce is its own."""
        if self.tries:
            self.forward()
        self.collects()

    def collects_with_another_receipt(self):
        """Says that a request's nonce is used, and shows the receipt of another nonce as evidence."""
        if "nonce=" in self.route:
            self.answer(200, self.session.last_receipt)
        else:
            self.collects()

    def denies(self):
        """Says that no request has run, and offers the nonce after the true next one."""
        if self.route.startswith("/v1/receipts"):
            self.problem(404, "not_found")
        elif self.route.startswith("/v1/homes/"):
            home = self.forward()[1]
            self.answer(200, home | {"next_nonce": home["next_nonce"] + 1})
        else:
            self.honest()

    def inflates(self):
        """Names a next nonce that would leave the home none to use."""
        if self.route.startswith("/v1/homes/"):
            self.answer(200, self.forward()[1] | {"next_nonce": 2**48 - 2})
        else:
            self.honest()

    def rescales(self):
        """Says in its views that every asset has five decimals."""
        status, answer = self.forward()
        if self.route.startswith("/v1/asset") and status == 200:
            for asset in answer.get("items", [answer]):
                asset["decimals"] = 5
        self.answer(status, answer)

    def withholds(self):
        """Lists no receipt for any home, and so none for the creation of an asset."""
        if self.route.startswith("/v1/homes/") and "/receipts" in self.route:
            self.answer(200, {"items": [], "next": None})
        else:
            self.honest()

    def replays(self):
        """Answers with the receipt of an earlier request."""
        self.answer(200, self.session.last_receipt) if self.tries else self.honest()

    def forges(self):
        self.alter(lambda report: report["receipt"].update(signature="11" * 64))

    def flatters(self):
        """Says that a refused request was done."""
        self.alter(lambda report: report["outcome"].update(result="ok"))

    def hurries(self):
        """Says that a receipt is final, with no evidence."""
        self.alter(lambda report: report.update(status="final", batch=None))

    def misplaces(self):
        """Puts a receipt in a batch that does not hold it."""

        def misplace(report):
            if report["batch"]:
                report["batch"]["path"][0] = flip(report["batch"]["path"][0])

        self.alter(misplace)

    def alter(self, change):
        status, answer = self.forward()
        if isinstance(answer, dict) and "receipt" in answer:
            change(answer)
        self.answer(status, answer)


class Handler(Behaviours, BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        _, name, rest = self.path.split("/", 2)
        self.session, self.route = self.server.sessions[name], f"/{rest}"
        self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.session.calls += 1
        if self.body:
            self.session.seen.append((time.monotonic(), self.body))
        self.tries = sum(body == self.body for _, body in self.session.seen)

        match urlsplit(self.route).path.split("/")[2:]:
            case ["_become", behaviour]:
                self.session.behaviour, self.session.seen = behaviour, []
                self.answer(200, None)
            case ["_seen"]:
                self.answer(200, self.session.seen)
            case ["_rotate"]:
                self.server.upstream.rotate_operator_key()
                self.answer(200, None)
            case ["events"] | ["trace"] | ["checkpoint"]:
                self.stream()
            case _:
                getattr(self, self.session.behaviour)()

    do_GET = do_POST = serve

    def call(self):
        connection = http.client.HTTPConnection(urlsplit(self.server.upstream.url).netloc)
        headers = dict(self.headers) | {"connection": "close"}
        connection.request(self.command, self.route, self.body.encode() or None, headers)
        return closing(connection.getresponse())

    def forward(self):
        with self.call() as response:
            return response.status, json.load(response)

    def stream(self):
        """A flaky stream of events breaks in the middle of its third, and one that is clipped seems to end
        after its second. A forger alters each."""
        with self.call() as response:
            self.send_response(response.status)
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            events = 0
            for line in response:
                events += line.startswith(b"data:")
                if self.session.behaviour == "forges":
                    line = line.replace(b'"nonce":', b'"nonce":1')
                if self.session.behaviour == "clips" and events == 3:
                    break
                chunk = b"%x\r\n%b\r\n" % (len(line), line)
                if self.session.behaviour == "flaky" and events == 3:
                    self.wfile.write(chunk[: len(chunk) // 2])
                    return self.drop()
                self.wfile.write(chunk)
            self.wfile.write(b"0\r\n\r\n")

    def answer(self, status, value, cut=False, retry_after=None):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        if retry_after:
            self.send_header("retry-after", retry_after)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        if cut:
            self.drop()

    def problem(self, status, code, retryable=False, retry_after=None):
        words = {"type": f"urn:sumac:problem:{code}", "title": code, "detail": code, "code": code}
        problem = words | {"status": status, "retryable": retryable}
        self.answer(status, problem, retry_after=retry_after)

    def drop(self):
        self.session.drops += 1
        self.close_connection = True

    def handle(self):
        # A client that has given up is no fault.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.sessions = upstream, defaultdict(Session)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
