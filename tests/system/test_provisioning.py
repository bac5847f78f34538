import subprocess
import sys

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError
from helpers import cli, program, with_this_mibes

from mibes_cli import doctor
from mibes_cli.provisioning import certificates as keys
from mibes_cli.provisioning.certificates import issue, make_missing_keys


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def changed(ward, *options):
    before = contents(ward.root / "kits")
    cli("provision", ward.root, *options)
    return {path for path, data in contents(ward.root / "kits").items() if before.get(path) != data}


@pytest.fixture
def kits(ward):
    private = {
        "radio": {"wifi_password": "wifi-secret"},
        "tags": {"1": {"name": "Bed 9"}},
        "alarms": {"notify": ["json://token@x"]},
    }
    ward.change(
        **private,
        server={"host": "server.ward"},
        bridge={"host": "10.0.0.3"},
        anchors={"ANCHOR_A": {"link": "usb"}},
    )
    cli("provision", ward.root)
    return ward.root / "kits"


def test_a_kit_holds_only_its_own_secrets_and_shows_them_to_nobody(ward, kits):
    def holders(secret):
        return {path.partition("/")[0] for path, data in contents(kits).items() if secret in data}

    secrets = contents(ward.site.secrets)
    assert holders(secrets["ca.key"]) == holders(b"wifi-secret") == holders(secrets["broker/viewer"]) == set()
    assert holders(secrets["nodes/Zone_A.key"]) == holders(secrets["broker/node-Zone_A"]) == {"node-Zone_A"}
    assert holders(secrets["masks/Zone_A.key"]) == {"node-Zone_A"}
    assert holders(secrets["superlink.key"]) == holders(secrets["broker/server"]) == {"server"}
    assert holders(secrets["radio.key"]) == holders(b"Bed 9") == {"bridge"}
    assert holders(b"token@x") == {"bridge", "node-Zone_A", "node-Zone_B", "node-Zone_C"}  # never the server
    assert not [path for path in (*kits.iterdir(), *kits.rglob("*.*")) if path.stat().st_mode & 0o077]


def test_each_change_touches_only_what_it_must(ward, kits):
    assert changed(ward) == set()
    assert changed(ward, "--revoke", "zone_b") == {
        "node-Zone_B/secrets/nodes/Zone_B.key",
        "node-Zone_B/secrets/masks/Zone_B.key",
        *(f"node-Zone_{zone}/secrets/masks/Zone_B.pub" for zone in "ABC"),
        "node-Zone_B/site.toml",
        "server/secrets/nodes/Zone_B.pub",
        "bridge/secrets/broker.passwords",
    }
    assert {path.rpartition("/")[2][:-4] for path in changed(ward, "--renew")} == {
        "superlink",
        "broker",
        "console",
    }
    added = changed(ward, "--add-zone", "Zone_D", "--room", 'The "snug"')
    assert {path for path in added if path.endswith(".key")} == {
        f"node-Zone_D/secrets/{kind}/Zone_D.key" for kind in ("nodes", "masks")
    }
    before = (ward.root / "site.toml").read_text()
    assert (
        "listed twice"
        in cli("provision", ward.root, "--add-zone", "Zone_E", "--room", "Lounge", ok=False).stderr
    )
    assert (ward.root / "site.toml").read_text() == before


def test_the_units_are_valid_and_a_usb_anchor_is_relayed(kits, tmp_path):
    assert (
        "node --anchor-serial /dev/ttyUSB0"
        in (kits / "node-Zone_A/systemd/mibes-node-Zone_A.service").read_text()
    )
    for unit in kits.glob("*/systemd/*"):
        (tmp_path / unit.name).write_text(with_this_mibes(unit))
    program("nginx"), program("mosquitto")
    done = subprocess.run(
        [program("systemd-analyze"), "verify", *tmp_path.glob("mibes-*")], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert all(subprocess.run(["sh", "-n", script]).returncode == 0 for script in kits.glob("*/install.sh"))


def test_the_kits_wheel_installs_with_its_pages_and_templates(kits, tmp_path):
    wheel = next(kits.glob("bridge/*.whl"))
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--no-index",
            "--target",
            tmp_path / "to",
            wheel,
        ],
        check=True,
    )
    for path in (
        "bin/mibes",
        "gateway_bridge/console/static/index.html",
        "mibes_lab/reports/templates/run.html",
    ):
        assert (tmp_path / "to" / path).exists()


def test_the_doctor_names_what_is_wrong_and_how_to_mend_it(ward, monkeypatch):
    assert "Zone_A has none for Bedroom 1, Bathroom" in cli("doctor", ward.root).stdout
    monkeypatch.setattr(keys, "CERTIFICATE_DAYS", 0)
    keys.make_missing_keys(ward.site, renew=True)
    ward.change(bridge={"serial": str(ward.root / "unplugged")}, broker={"port": ward.site.file.console.port})
    done = cli("doctor", ward.root, ok=False)
    assert "broker, certificates, serial port" in done.stderr
    assert "--renew" in done.stdout
    assert [doctor.clock(ahead_s).level for ahead_s in (-1, 1, 5, -400)] == ["ok", "ok", "FAIL", "FAIL"]


def test_the_authority_cannot_vouch_for_another_website(ward):
    ward.change(console={"names": ["calls.example.org"]})
    make_missing_keys(ward.site)
    issue(ward.site, "forged", ["bank.example.com"])
    authority = x509.load_pem_x509_certificate((ward.site.secrets / "ca.crt").read_bytes())

    def verify(name, host):
        verifier = PolicyBuilder().store(Store([authority])).build_server_verifier(x509.DNSName(host))
        return verifier.verify(
            x509.load_pem_x509_certificate((ward.site.secrets / f"{name}.crt").read_bytes()), []
        )

    assert verify("console", "calls.example.org")[-1] == authority
    with pytest.raises(VerificationError, match="name constraint"):
        verify("forged", "bank.example.com")
