"""A chat endpoint on loopback that answers from a script."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, DROP, TRICKLE = "hang", "drop", "trickle"


@dataclass
class Answer:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def says(text=None, finish_reason="stop", **fields):
    choice = {"message": {"content": text, **fields}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    return Answer(200, {"choices": [choice], "usage": usage})


def call(name, arguments="{}", **fields):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def calls(name, arguments="{}", text=None):
    return says(text, "tool_calls", tool_calls=[call(name, arguments, id=f"id-{name}")])


def refuses(status, message="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer(status, {"error": {"message": message}}, headers)


class ScriptedEndpoint(ThreadingHTTPServer):
    """Gives the answers in turn, then repeats the last. One can be a function of the request."""

    request_queue_size = 64

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.seen = list(script), [], []
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request)
            server.seen.append((self.path, self.headers["Authorization"]))
            answer = server.script.pop(0) if len(server.script) > 1 else server.script[0]
        answer = answer(request) if callable(answer) else answer
        self.close_connection = not isinstance(answer, Answer)
        with suppress(ConnectionError):
            if answer is HANG:
                server.closing.wait(60)
            elif answer is TRICKLE:
                self._start(200, {"Transfer-Encoding": "chunked"})
                while not server.closing.wait(0.01):
                    self.wfile.write(b"1\r\n \r\n")
            elif answer is not DROP:
                body = answer.body
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self._start(answer.status, {"Content-Length": len(body), **answer.headers})
                self.wfile.write(body)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
