"""The names that a site's servers are known by, and the names that its certificate authority may vouch for."""

import socket
from collections.abc import Iterable, Sequence
from ipaddress import ip_address, ip_network

import psutil
from cryptography import x509

from mibes.site import Site

LOOPBACK_NAMES = ("127.0.0.1", "localhost")
# None of these can belong to a public website.
PRIVATE_DOMAINS = ("localhost", "local", "lan", "internal", "home.arpa")
PRIVATE_NETWORKS = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")


def hosts_by_server(site: Site) -> dict[str, list[str]]:
    file = site.file
    named: dict[str, Sequence[str | None]] = {
        "superlink": [file.server.host],
        "broker": [file.bridge.broker_host or file.bridge.host],
        "console": _console_hosts(site),
    }
    return {
        server: list(dict.fromkeys(filter(None, [*LOOPBACK_NAMES, *hosts])))
        for server, hosts in named.items()
    }


def _console_hosts(site: Site) -> list[str]:
    """A phone seldom knows a bare host name. It uses the address, or the name with `.local`."""
    console = site.file.console
    host = site.file.bridge.host or socket.gethostname()
    hosts = [host, *console.names, *([] if "." in host else [f"{host}.local"])]
    if not console.host.is_unspecified:
        return [*hosts, str(console.host)]
    is_this_machine = site.file.bridge.host in (None, socket.gethostname())
    interfaces = psutil.net_if_addrs().values() if is_this_machine else ()
    return hosts + [each.address for own in interfaces for each in own if each.family == socket.AF_INET]


def general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.lower())


def permitted_names(hosts: Iterable[str]) -> set[x509.GeneralName]:
    """Private names and addresses, and of all others only these."""
    networks = [ip_network(network) for network in PRIVATE_NETWORKS]
    permitted: set[x509.GeneralName] = {*map(x509.DNSName, PRIVATE_DOMAINS), *map(x509.IPAddress, networks)}
    for name in map(general_name, hosts):
        if isinstance(name, x509.IPAddress):
            if not any(name.value in network for network in networks):
                permitted.add(x509.IPAddress(ip_network(name.value)))
        elif not f".{name.value}".endswith(tuple(f".{domain}" for domain in PRIVATE_DOMAINS)):
            permitted.add(name)
    return permitted
