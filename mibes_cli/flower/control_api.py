"""The SuperLink's Control API. Flower has no public client for it, so its internals are used here alone."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import httpx
from cryptography.hazmat.primitives import serialization
from flwr.common.serde import user_config_to_proto
from flwr.proto import control_pb2 as api
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.control.control_http_client import ControlHttpClient

from mibes.core.errors import MibesError
from mibes.site import Site
from mibes_cli.flower.children import NO_PROXY
from mibes_cli.provisioning.certificates import ca_file, node_key


class Control:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._address = f"127.0.0.1:{site.file.server.port}"
        trusted = ca_file(site).read_bytes()
        with patch.dict(os.environ, NO_PROXY):  # Flower's client has no other way to be told
            self._client = ControlHttpClient.from_server_address(self._address, False, trusted, [])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @contextmanager
    def _asking(self) -> Iterator[ControlHttpClient]:
        try:
            yield self._client
        except httpx.HTTPStatusError as error:
            raise MibesError(
                f"The SuperLink at {self._address} refused: {error.response.text[:300]}"
            ) from None
        except httpx.HTTPError as error:
            raise MibesError(
                f"This site's SuperLink does not answer at {self._address} ({error}). "
                f"Run `mibes server --site {self._site.root}` on this machine."
            ) from None

    def nodes(self) -> list[Any]:
        with self._asking() as client:
            return [
                node
                for node in client.ListNodes(api.ListNodesRequest()).nodes_info
                if node.status != "unregistered"
            ]

    def register_nodes(self) -> None:
        """Afterwards the SuperLink knows the site's nodes, each by its present key, and no others."""
        wanted = {(name, _public_key(node_key(self._site, name))) for name in self._site.layout.nodes}
        with self._asking() as client:
            for node in self.nodes():
                if (node.name, node.public_key) in wanted:
                    wanted.remove((node.name, node.public_key))
                else:
                    client.UnregisterNode(api.UnregisterNodeRequest(node_id=node.node_id))
            for name, key in sorted(wanted):
                client.RegisterNode(api.RegisterNodeRequest(public_key=key, name=name))

    def start(self, fab: bytes, config: Mapping[str, str | int]) -> int:
        request = api.StartRunRequest(
            fab=Fab(hash_str=hashlib.sha256(fab).hexdigest(), content=fab),
            override_config=user_config_to_proto(dict(config)),
        )
        with self._asking() as client:
            return client.StartRun(request).run_id

    def ending(self, run_id: int) -> str | None:
        """How the run ended, such as `completed` or `failed`; None while it goes on."""
        with self._asking() as client:
            status = client.ListRuns(api.ListRunsRequest(run_id=run_id)).run_dict[run_id].status
        return f"{status.sub_status} {status.details}".strip() if status.status == "finished" else None

    def stop(self, run_id: int) -> None:
        with suppress(httpx.HTTPError):
            self._client.StopRun(api.StopRunRequest(run_id=run_id))


def _public_key(private: Path) -> bytes:
    key = serialization.load_ssh_public_key(private.with_suffix(".pub").read_bytes())
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
