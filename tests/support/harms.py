"""Things that go wrong around a bridge, and a notification receiver that can be made to misbehave."""

import json
import os
import signal
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from helpers import BIN, eventually

from mibes_cli.processes import stop

PAGE = 4096


def kill(child):
    os.kill(child.pid, signal.SIGKILL)
    stop(child)


def zero_page(path, number):
    """SQLite counts its pages from 1."""
    with path.open("r+b") as file:
        file.seek((number - 1) * PAGE)
        file.write(bytes(PAGE))


def change_text(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def with_python_patch(folder, code):
    """An environment in which every Python process first runs `code`."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


class BridgeInTerminal:
    """A bridge whose log goes to a pseudo-terminal, in which Ctrl-S and Ctrl-Q can be typed."""

    def __init__(self, ward, env=None):
        self._keyboard, screen = os.openpty()
        command = [BIN / "mibes", "bridge", "--site", ward.root, "--serial", ward.port.path]
        self.process = subprocess.Popen(command, stdout=screen, stderr=screen, env=os.environ | (env or {}))
        os.close(screen)
        self.output = b""
        threading.Thread(target=self._read, daemon=True).start()
        eventually(lambda: (status := ward.status()) and all(status["ports"].values()))

    def _read(self):
        try:
            while chunk := os.read(self._keyboard, 65536):
                self.output += chunk
        except OSError:  # the bridge has ended
            os.close(self._keyboard)

    def pause(self):
        os.write(self._keyboard, b"\x13")

    def resume(self):
        os.write(self._keyboard, b"\x11")

    def end(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(15)


class Received(NamedTuple):
    at_s: float
    path: str
    message: str
    priority: str | None


class Receiver:
    """Takes apprise's json:// and ntfy:// messages, and heartbeats. `manner` is ok, refusing, slow or dripping."""

    def __init__(self):
        self.manner = "ok"
        self.received = []
        self.is_open = True
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                receiver.received.append(Received(time.monotonic(), self.path, "", None))
                self.answer()

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                priority = self.headers["X-Priority"]
                receiver.received.append(Received(time.monotonic(), self.path, body["message"], priority))
                self.answer()

            def answer(self):
                if receiver.manner == "slow":
                    time.sleep(5)
                if receiver.manner == "dripping":
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Drip: ")
                    while receiver.is_open:
                        self.wfile.write(b"x")
                        time.sleep(0.5)
                    return
                self.send_response(500 if receiver.manner == "refusing" else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def messages(self, words=""):
        return [each.message for each in self.received if each.message and words in each.message]

    def close(self):
        self.is_open = False
        self._server.shutdown()
