"""An HTTP server on loopback that records what it is asked."""

import io
import socket
import threading
from contextlib import contextmanager
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes


class Answer(NamedTuple):
    status: int
    body: str = ""
    headers: tuple = ()


class Server(ThreadingHTTPServer):
    # With the default of 5, a burst of connections is dropped, and the retry can pass the client's deadline.
    request_queue_size = 256


@contextmanager
def serve(answer):
    """Yields the URL and the list of requests. An answer of None hangs up."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, self.headers, body)
            requests.append(request)
            if reply := answer(request):
                self.send_response(reply.status)
                for header in (*reply.headers, ("Content-Length", len(reply.body.encode()))):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.body.encode())

        do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = respond

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@contextmanager
def dead(*, silent=False):
    """A port of our own that refuses connections, or takes them and says nothing."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if silent:
            held.listen()
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def put(s3, name, key="object"):
    s3.put_object(name, key, io.BytesIO(b"data"), 4)
