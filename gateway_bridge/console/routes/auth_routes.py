"""Signing in and out, and the checks in front of every other route."""

import hmac
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from gateway_bridge.console.logins import Login
from gateway_bridge.console.services import TheBridge, TheServices, services_of
from gateway_bridge.console.sessions import derived
from mibes.learning.live import live_tasks

MAX_BODY = 8192
UPLOAD_PATHS = ("/api/plans/picture", "/api/residents/import/")
MAX_UPLOAD_MB = 10
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

router = APIRouter(prefix="/api")
_hashing = threading.Semaphore(1)  # a hash takes a core and 16 MB


async def guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """A form on another site can send neither of these types, and a script there cannot without asking first."""
    if request.method not in ("GET", "HEAD"):
        is_upload = request.url.path.startswith(UPLOAD_PATHS)
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > (MAX_UPLOAD_MB * 2**20 if is_upload else MAX_BODY):
            limit = (
                f"A file may have up to {MAX_UPLOAD_MB} MB."
                if is_upload
                else f"A request may have up to {MAX_BODY} bytes."
            )
            return JSONResponse({"detail": limit}, 413)
        wanted = "application/octet-stream" if is_upload else "application/json"
        if not request.headers.get("content-type", "").startswith(wanted):
            return JSONResponse({"detail": f"A request here must be {wanted}."}, 415)
    response = await call_next(request)
    response.headers.update(HEADERS)
    return response


def _cookie(request: Request) -> str:
    """Browsers share cookies between ports, so each console on a machine has its own name."""
    return f"mibes-{services_of(request).bridge.site.file.console.port}"


def current_login(request: Request) -> Login | None:
    return services_of(request).sessions.find(request.cookies.get(_cookie(request), ""))


def staff(request: Request) -> Login:
    if (login := current_login(request)) is None:
        raise HTTPException(401, "Please sign in.")
    expected = derived("csrf", request.cookies[_cookie(request)])
    if request.method != "GET" and not hmac.compare_digest(
        request.headers.get("x-csrf", "").encode(), expected.encode()
    ):
        raise HTTPException(403, "This request did not come from the console. Reload the page.")
    return login


Staff = Annotated[Login, Depends(staff)]


def admin(login: Staff) -> Login:
    if login.role != "admin":
        raise HTTPException(403, "This needs an admin login.")
    return login


async def _upload(request: Request, _: Annotated[Login, Depends(admin)]) -> bytes:
    """It is read only once the sender is known."""
    return await request.body()


Upload = Annotated[bytes, Depends(_upload)]


class Credentials(BaseModel):
    name: str = Field(max_length=200)
    password: str = Field(max_length=200)


@router.post("/login")
def sign_in(given: Credentials, request: Request, response: Response, services: TheServices) -> None:
    address = request.client.host if request.client else ""
    name = given.name.strip().casefold()
    if not services.throttle.allow(address, name, time.monotonic()):
        raise HTTPException(429, "Too many attempts. Wait five minutes.")
    with _hashing:
        login = services.sessions.logins.check(given.name, given.password)
    if login is None:
        raise HTTPException(401, "That name or password is wrong.")
    services.throttle.forgive(address, name)
    response.set_cookie(
        _cookie(request),
        services.sessions.start(login),
        max_age=400 * 86400,
        httponly=True,
        samesite="strict",
        secure=services.bridge.site.file.console.tls,
    )


@router.post("/logout")
def sign_out(_: Staff, request: Request, response: Response) -> None:
    services_of(request).sessions.end(request.cookies[_cookie(request)])
    response.delete_cookie(_cookie(request))


@router.get("/me")
def me(login: Staff, request: Request, bridge: TheBridge) -> dict[str, object]:
    return {
        "name": login.name,
        "role": login.role,
        "csrf": derived("csrf", request.cookies[_cookie(request)]),
        "site": bridge.site.file.name,
        "simulated": bridge.site.file.simulated,
        "rooms": bridge.site.file.rooms,
        "floors": list(dict.fromkeys(bridge.engine.floors.values())),
        "watched": bridge.site.watched,
        "titles": {task: live.title for task, live in live_tasks(bridge.site).items()},
    }
