import re
import ssl

import httpx
import pytest
from helpers import cli, eventually

from gateway_bridge.console.logins import Logins
from mibes.core.errors import MibesError
from mibes_cli.processes import stop


def signed_in(ward, name, password):
    client = httpx.Client(base_url=f"{ward.site.console_url}/api/")
    client.post("login", json={"name": name, "password": password}).raise_for_status()
    client.headers["X-CSRF"] = client.get("me").json()["csrf"]
    return client


def test_init_makes_a_first_login_whose_password_is_not_stored(ward, tmp_path):
    passwords = [
        re.search(r"password (\S+)", cli("init", root).stdout)[1] for root in (ward.root, tmp_path / "other")
    ]
    assert passwords[0] != passwords[1]
    assert "password" not in cli("init", ward.root).stdout
    assert passwords[0] not in (ward.site.secrets / "logins.json").read_text()
    assert Logins(ward.site).check("Admin", passwords[0]).role == "admin"


def test_roles_csrf_and_sessions(ward):
    password = Logins(ward.site).set("station")
    bridge = ward.start_bridge()
    ward.port.send(b"5000,7,Zone_B,ANCHOR_B,-61,3,1\n")
    eventually(ward.alarms)
    staff, stranger = (
        signed_in(ward, "station", password),
        httpx.Client(base_url=f"{ward.site.console_url}/api/"),
    )
    for path in ("events", "ward", "survey", "learning", "audit.csv"):
        assert stranger.get(path).status_code == 401
    assert stranger.post("alarms/1/acknowledge", json={}).status_code == 401
    assert [staff.get(path).status_code for path in ("ward", "survey", "learning", "audit.csv")] == [
        200,
        403,
        403,
        403,
    ]
    assert staff.post("alarms/1/acknowledge", json={}, headers={"X-CSRF": "guess"}).status_code == 403
    assert staff.post("alarms/1/acknowledge", data={"a": "form"}).status_code == 415
    assert staff.post("alarms/1/close", json={"outcome": "real", "note": "x" * 9000}).status_code == 413
    assert ward.alarms()[0].state == "raised"

    stop(bridge)
    ward.start_bridge()
    assert staff.post("alarms/1/close", json={"outcome": "test", "person": "Relief"}).status_code == 200
    assert ward.audit()[-1]["by"] == "Relief (station)"
    cli("logins", "set", "station", "--site", ward.root)
    assert staff.get("ward").status_code == 401


def test_guessing_is_limited_without_locking_others_out(ward):
    passwords = {name: Logins(ward.site).set(name) for name in ("one", "two")}
    ward.start_bridge()

    def attempt(name, password):
        return httpx.post(
            f"{ward.site.console_url}/api/login", json={"name": name, "password": password}
        ).status_code

    assert [attempt("one", "wrong") for _ in range(6)] == [401] * 5 + [429]
    assert [attempt(*login) for login in passwords.items()] == [429, 200]


def test_the_console_leaves_loopback_only_with_tls(ward):
    with pytest.raises(MibesError, match="needs tls = true"):
        ward.change(console={"host": "0.0.0.0"})
    ward.change(console={"host": "127.0.0.1", "tls": True})
    cli("init", ward.root)
    ward.start_bridge()
    trust = ssl.create_default_context(cafile=ward.site.secrets / "ca.crt")
    assert httpx.get(f"{ward.site.console_url}/healthz", verify=trust).json() == {"status": "ok"}
