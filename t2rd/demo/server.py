"""Serves the page to this machine alone, and carries messages to and from it."""

from __future__ import annotations

import asyncio
import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.web import Application, StaticFileHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from t2rd_core.errors import InputError

LOOPBACK = "127.0.0.1"
# Tornado refuses a WebSocket whose origin is not its host. These are the only hosts, so that no
# other site can become that origin by pointing its name here.
_HOSTS = r"(localhost|127\.0\.0\.1)"
_CONTENT_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"

State = dict[str, Any]


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        remedy = "give another --port, or none to take a free one"
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise InputError(f"cannot listen on port {port}: {cause}; {remedy}") from None
    listener.setblocking(False)
    return listener


@contextmanager
def serving(
    listener: socket.socket, receive: Callable[[str | bytes], None]
) -> Iterator[Callable[[State], None]]:
    """In a thread of its own. It gives the function that shows a state on every open page."""
    logging.getLogger("tornado.access").setLevel(logging.ERROR)
    pages = _Pages(receive)
    loop, is_over = asyncio.new_event_loop(), asyncio.Event()
    files = {"path": Path(__file__).with_name("page"), "default_filename": "index.html"}

    async def serve() -> None:
        application = Application()
        application.add_handlers(
            _HOSTS, [("/socket", _Socket, {"pages": pages}), ("/(.*)", _Files, files)]
        )
        server = HTTPServer(application)
        server.add_socket(listener)
        await is_over.wait()
        server.stop()
        await pages.close()
        await server.close_all_connections()

    def show(state: State) -> None:
        loop.call_soon_threadsafe(pages.show, json.dumps(state))

    thread = threading.Thread(target=loop.run_until_complete, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield show
    finally:
        loop.call_soon_threadsafe(is_over.set)
        thread.join()
        loop.close()


class _Pages:
    def __init__(self, receive: Callable[[str | bytes], None]) -> None:
        self.receive, self.newest = receive, ""
        self.sockets: set[_Socket] = set()

    def show(self, message: str) -> None:
        self.newest = message
        for page in self.sockets:
            page.catch_up()

    async def close(self) -> None:
        for page in list(self.sockets):
            page.drop()
        await asyncio.sleep(0)


class _Files(StaticFileHandler):
    def set_extra_headers(self, path: str) -> None:
        self.set_header("Content-Security-Policy", _CONTENT_POLICY)
        self.set_header("Cache-Control", "no-cache")


class _Socket(WebSocketHandler):
    """A page asks for each state with an empty message, so a slow one skips some and never lags."""

    def initialize(self, pages: _Pages) -> None:
        self._pages, self._sent, self._is_ready = pages, "", True

    def open(self, *args: str, **kwargs: str) -> None:
        self.set_nodelay(True)
        self._pages.sockets.add(self)
        self.catch_up()

    def on_message(self, message: str | bytes) -> None:
        if message:
            self._pages.receive(message)
        else:
            self._is_ready = True
            self.catch_up()

    def on_close(self) -> None:
        self._pages.sockets.discard(self)

    def catch_up(self) -> None:
        if self._is_ready and self._sent is not self._pages.newest and self._pages.newest:
            self._sent, self._is_ready = self._pages.newest, False
            with suppress(WebSocketClosedError):
                # A page that closes meanwhile is no error to log.
                self.write_message(self._sent).add_done_callback(lambda sent: sent.exception())

    def drop(self) -> None:
        """At once, since `close` would wait for the page's answer."""
        if self.ws_connection and self.ws_connection.stream:
            self.ws_connection.stream.close()
