"""The loopback endpoint: AWS for other processes, and a stand-in for Slack's webhook."""

import json
import socket
import threading
from collections.abc import Callable, Iterable
from typing import Any

from moto.core.request import Request
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Response

from undrift.aws.clients import Json
from undrift_sandbox.clients import Reply

HOST = "127.0.0.1"
SLACK_PATH = "/slack/webhook"


class _Request(Request):
    from_wsgi_server = True  # Or moto adds a second Date header.


class _Quiet(WSGIRequestHandler):
    def log_request(self, *_: Any, **__: Any) -> None:
        """Alerts are the sandbox's output; an access log would bury them."""


class Server:
    def __init__(self, port: int, answer: Callable[[Any], Reply], on_slack: Callable[[Json], None]) -> None:
        self._answer = answer
        self._on_slack = on_slack
        # Bound here so that a busy port raises OSError: werkzeug would print and exit.
        with socket.create_server((HOST, port), backlog=128) as listener:
            port = listener.getsockname()[1]
            self._http = make_server(HOST, port, self._app, True, request_handler=_Quiet, fd=listener.fileno())
        self.url = f"http://{HOST}:{port}"
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._http.shutdown()
        self._thread.join()

    def _app(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = _Request(environ)
        if request.path == SLACK_PATH:
            self._on_slack(json.loads(request.get_data()))
            return Response("ok")(environ, start_response)
        status, headers, body = self._answer(request)
        return Response(body, status, headers)(environ, start_response)
