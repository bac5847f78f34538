"""The console's web server, on a thread of the bridge. If it cannot start, alarms carry on without it."""

import queue
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from gateway_bridge.alarms.actions import Overtaken
from gateway_bridge.console.routes import (
    alarm_routes,
    auth_routes,
    button_routes,
    history_routes,
    learning_routes,
    login_routes,
    monitoring,
    pendant_routes,
    plan_routes,
    resident_routes,
    staff_routes,
    survey_routes,
)
from gateway_bridge.console.services import Services
from gateway_bridge.supervision import Worker
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import MibesError, explain
from mibes.wire.ports import Port

MAX_CONNECTIONS = 500
ROUTES = (
    alarm_routes,
    auth_routes,
    button_routes,
    history_routes,
    learning_routes,
    login_routes,
    monitoring,
    pendant_routes,
    plan_routes,
    resident_routes,
    staff_routes,
    survey_routes,
)


def make_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.services = services
    app.middleware("http")(auth_routes.guard)
    for routes in ROUTES:
        app.include_router(routes.router)
    app.include_router(staff_routes.boards)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for kind in (MibesError, ValidationError, queue.Full, *STORAGE_ERRORS):
        app.add_exception_handler(kind, _refusal)
    return app


async def _refusal(_: Request, error: Exception) -> Response:
    match error:
        case Overtaken():
            return JSONResponse({"detail": str(error), "alarm": error.alarm.as_dict()}, 409)
        case MibesError():
            return JSONResponse({"detail": str(error)}, 409)
        case ValidationError():
            return JSONResponse({"detail": explain(error)}, 422)
        case TimeoutError() | queue.Full():
            return JSONResponse({"detail": "The bridge is not answering."}, 503)
        case _:
            return JSONResponse({"detail": "The bridge cannot use its disk."}, 503)


class _SupervisedServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, should_go_on: Callable[[], bool]) -> None:
        super().__init__(config)
        self._should_go_on = should_go_on

    async def on_tick(self, counter: int) -> bool:
        """uvicorn's event loop calls this ten times a second, and ends when it returns True."""
        return await super().on_tick(counter) or not self._should_go_on()


class ConsolePort(Port):
    def __init__(self, services: Services, tls: tuple[Path, Path] | None) -> None:
        """`tls` is the certificate and its key."""
        site = services.bridge.site
        super().__init__(site.console_url, services.bridge.stop)
        certificate, key = tls or (None, None)
        self._lacks_certificate = site.file.console.tls and tls is None
        self._address = str(site.file.console.host), site.file.console.port
        self._beat: Callable[[], None] = lambda: None
        self._config = uvicorn.Config(
            make_app(services),
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=1,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )

    def serve(self, worker: Worker) -> None:
        self._beat = worker.beat
        self.run()

    def listen(self) -> None:
        self._beat()
        if self._lacks_certificate:
            raise ValueError("it has no usable certificate")
        with socket.create_server(self._address) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._config.load()
            self.opened()
            _SupervisedServer(self._config, self._should_go_on).run([listener])

    def _should_go_on(self) -> bool:
        self._beat()
        return not self.stopping.is_set()
