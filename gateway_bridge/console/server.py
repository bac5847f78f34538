"""The console's web server, on a thread of the bridge. If it cannot start, alarms carry on without it."""

import queue
import socket
import threading
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from gateway_bridge.console import admin_routes, monitoring, staff_routes
from gateway_bridge.console import auth_routes as access
from gateway_bridge.console.sessions import Guesses, Sessions
from gateway_bridge.console.survey import Survey
from gateway_bridge.loop import Bridge
from mibes.errors import MibesError
from mibes.ports import Port

MAX_CONNECTIONS = 500


def make_app(bridge: Bridge) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.bridge, app.state.survey = bridge, Survey(bridge.engine)
    app.state.sessions, app.state.guesses = Sessions(bridge.site), Guesses()
    app.middleware("http")(access.guard)
    for routes in (access, staff_routes, admin_routes, monitoring):
        app.include_router(routes.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))

    @app.exception_handler(MibesError)
    async def refused(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    @app.exception_handler(TimeoutError)
    @app.exception_handler(queue.Full)
    async def stalled(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": "The bridge is not answering."}, 503)

    return app


class ConsolePort(Port):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge.site.console_url, bridge.stop)
        settings, secrets = bridge.site.file.console, bridge.site.secrets
        if settings.tls and not (secrets / "console.crt").exists():
            raise MibesError(f"{secrets / 'console.crt'}: not found. Run `mibes init` again to make it.")
        self._address = str(settings.host), settings.port
        self._config = uvicorn.Config(
            make_app(bridge),
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
            ssl_certfile=secrets / "console.crt" if settings.tls else None,
            ssl_keyfile=secrets / "console.key" if settings.tls else None,
        )

    def listen(self) -> None:
        with socket.create_server(self._address) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server = uvicorn.Server(self._config)

            def leave_when_told() -> None:
                server.should_exit = self.stopping.wait()

            self._config.load()
            threading.Thread(target=leave_when_told, daemon=True).start()
            self.opened()
            server.run([listener])
