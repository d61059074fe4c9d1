"""Serves the project over HTTP, with Hetzner's tokens, statuses and rate limit."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from sovereign.sandbox.assets import table
from sovereign.sandbox.hetzner.project import ApiRefusedError, SandboxProject, need
from sovereign.sandbox.state import Json, matches

WITHHELD_SECONDS = 20
HOURLY_LIMIT = 3600


class ApiServer(ThreadingHTTPServer):
    """Each exchange since the sandbox started is a line of `requests.jsonl` in its folder."""

    request_queue_size = 256

    def __init__(self, project: SandboxProject) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.project, self.endpoint = project, f"http://127.0.0.1:{self.server_port}/v1"
        self._log = (project.world.folder / "requests.jsonl").open("w", buffering=1)
        self.full_at = 0.0
        """When the budget of requests is whole again. Each request adds the second that refills it."""
        threading.Thread(target=self.serve_forever, args=(60,), daemon=True).start()

    def answer(self, method: str, url: str, token: str, content: bytes) -> tuple[int, str, Json]:
        """The status, the body and the rate-limit headers."""
        world, path, body = self.project.world, unquote(urlsplit(url).path).removeprefix("/v1"), None
        with world.lock:
            now = time.time()
            self.full_at = max(self.full_at, now)
            try:
                need(not world.use_up("maintenance_requests"), "the API is under maintenance", "maintenance")
                need(world.accepts(token), "unable to authenticate", "unauthorized")
                spent = world.use_up("throttled_requests") or self.full_at - now > HOURLY_LIMIT - 1
                throttled = spent or matches(world.faults.throttle, f"{method} {path}")
                need(not throttled, "limit of requests per hour reached", "rate_limit_exceeded")
                self.full_at += 1
                body = _parsed(content)
                reply = self.project.handle(method, path, body, **parse_qs(urlsplit(url).query))
                created = method == "POST" or (method == "DELETE" and path.startswith("/zones/"))
                status = 201 if created else 200 if reply else 204
            except ApiRefusedError as error:
                reply = {"error": {"code": error.code, "message": error.message, "details": None}}
                status = table("hetzner/statuses").get(error.code, 422)
            exchange = {"method": method, "url": url, "body": body, "status": status, "response": reply}
            print(json.dumps(exchange), file=self._log)
            left = int(HOURLY_LIMIT - (self.full_at - now))
            limits = {"Limit": HOURLY_LIMIT, "Remaining": left, "Reset": int(self.full_at)}
            return status, json.dumps(reply) if reply else "", limits

    def withholds(self) -> bool:
        world = self.project.world
        with world.lock:
            return world.use_up("unanswered_change") and not world.faults.unanswered_change


def _parsed(content: bytes) -> Json | None:
    try:
        body: Json | None = json.loads(content) if content.strip() else None
    except ValueError as error:
        raise ApiRefusedError("json_error", f"invalid JSON: {error}") from None
    return body


class _Handler(BaseHTTPRequestHandler):
    server: ApiServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, text, limits = self.server.answer(self.command, self.path, token, content)
        if self.command != "GET" and self.server.withholds():
            # A stand-in outlives a killed Pulumi. After a timeout it would try again, and so go on.
            time.sleep(WITHHELD_SECONDS)
            status, text = 500, json.dumps({"error": {"code": "server_error", "message": "no answer"}})
        self.send_response(status)
        for name, value in limits.items():
            self.send_header(f"RateLimit-{name}", str(value))
        if text:
            self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_POST = do_PUT = do_DELETE = do_GET
