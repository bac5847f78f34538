"""A site's private certificate authority, the certificates it signs, and the nodes' Flower keys."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes.privacy.keyring import make_missing_mask_keys
from mibes.site import Site
from mibes_cli.provisioning.host_names import general_name, hosts_by_server, permitted_names

CA_DAYS = 3650
CERTIFICATE_DAYS = 825  # the longest that Apple's devices accept from a private CA


def ca_file(site: Site) -> Path:
    return site.secrets / "ca.crt"


def node_key(site: Site, node: str) -> Path:
    return site.secrets / "nodes" / f"{node}.key"


def make_missing_keys(site: Site, *, renew: bool = False) -> None:
    """Whatever exists is kept, except a certificate that lacks its host's name or is to be renewed."""
    site.secrets.mkdir(mode=0o700, exist_ok=True)
    if site.radio_key() is None:
        write_atomically(site.secrets / "radio.key", secrets.token_hex(32).encode(), mode=0o600)
    if site.tags_uuid() is None:
        write_atomically(site.uuid_path, f"{uuid4()}\n".encode(), mode=0o600)
    servers = hosts_by_server(site)
    _ensure_authority(site, permitted_names(host for hosts in servers.values() for host in hosts))
    for name, hosts in servers.items():
        if renew or not _covers(site.secrets / f"{name}.crt", hosts):
            issue(site, name, hosts)
    if not (site.secrets / "metrics.token").exists():
        write_atomically(site.secrets / "metrics.token", secrets.token_urlsafe(32).encode(), mode=0o600)
    make_missing_mask_keys(site.secrets, site.layout.nodes)
    for node in site.layout.nodes:
        path = node_key(site, node)
        if not path.with_suffix(".pub").exists():
            key = ec.generate_private_key(ec.SECP384R1())  # Flower takes only NIST curves
            write_atomically(
                path, key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()), mode=0o600
            )
            public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
            write_atomically(path.with_suffix(".pub"), public + b"\n")


def _covers(path: Path, hosts: Sequence[str]) -> bool:
    if not path.exists():
        return False
    extensions = x509.load_pem_x509_certificate(path.read_bytes()).extensions
    return set(map(general_name, hosts)) <= set(
        extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    )


def issue(site: Site, name: str, hosts: Sequence[str]) -> None:
    """Write NAME.crt and NAME.key, for a server known by `hosts`."""
    authority = x509.load_pem_x509_certificate(ca_file(site).read_bytes())
    signer = _authority_key(site)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _certificate(name, key, CERTIFICATE_DAYS)
        .issuer_name(authority.subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(general_name, dict.fromkeys(hosts))), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    _save(site, name, key, certificate.sign(signer, hashes.SHA256()))


def _authority_key(site: Site) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key((site.secrets / "ca.key").read_bytes(), None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise MibesError(f"{site.secrets / 'ca.key'}: is not the key that `mibes init` made.")
    return key


def _ensure_authority(site: Site, permitted: set[x509.GeneralName]) -> None:
    """It can vouch only for the names that are permitted, so a phone that trusts it is safe on other websites.

    If it lacks one, it is issued again with the same key. Whoever has the earlier copy still trusts the earlier names.
    """
    if not ca_file(site).exists():
        _make_authority(
            site, ec.generate_private_key(ec.SECP256R1()), f"MIBES {site.file.name} CA", permitted
        )
        return
    present = x509.load_pem_x509_certificate(ca_file(site).read_bytes())
    constraints = [each.value for each in present.extensions if isinstance(each.value, x509.NameConstraints)]
    earlier = {name for each in constraints for name in each.permitted_subtrees or ()}
    if not permitted <= earlier:
        (name,) = present.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        _make_authority(site, _authority_key(site), str(name.value), earlier | permitted)


def _make_authority(
    site: Site, key: ec.EllipticCurvePrivateKey, name: str, permitted: set[x509.GeneralName]
) -> None:
    unused = (
        "digital_signature",
        "content_commitment",
        "key_encipherment",
        "data_encipherment",
        "key_agreement",
    )
    usage = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
        **dict.fromkeys(unused, False),
    )
    certificate = (
        _certificate(name, key, CA_DAYS)
        .issuer_name(_subject(name))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.NameConstraints(sorted(permitted, key=repr), None), critical=True)
    )
    _save(site, "ca", key, certificate.sign(key, hashes.SHA256()))


def _certificate(name: str, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - timedelta(days=1)
    return (
        x509.CertificateBuilder()
        .subject_name(_subject(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _save(site: Site, name: str, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write_atomically(site.secrets / f"{name}.key", private, mode=0o600)
    write_atomically(site.secrets / f"{name}.crt", certificate.public_bytes(Encoding.PEM))
