"""The health endpoint and Prometheus metrics. Neither names a tag or a room."""

import hmac
from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway_bridge.alarms.lifecycle import Kind
from gateway_bridge.console.auth_routes import TheBridge
from gateway_bridge.loop import Bridge

router = APIRouter()


@router.get("/health")
@router.get("/healthz")
async def health(bridge: TheBridge) -> Response:
    """503 only if the engine has stopped, so that a tag's flat battery gets nobody to restart the bridge."""
    status = "stalled" if not bridge.feed.is_fresh else "faults" if bridge.feed.open["fault"] else "ok"
    return JSONResponse({"status": status}, 503 if status == "stalled" else 200)


@router.get("/metrics")
def metrics(request: Request, bridge: TheBridge) -> Response:
    if not bridge.site.file.console.host.is_loopback:
        path = bridge.site.secrets / "metrics.token"
        given = request.headers.get("authorization", "").encode()
        if not path.exists() or not hmac.compare_digest(given, b"Bearer " + path.read_bytes().strip()):
            raise HTTPException(401, "Send secrets/metrics.token as a bearer token.")
    registry = CollectorRegistry()
    registry.register(_Collector(bridge))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _Collector:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def collect(self) -> Iterator[Metric]:
        status, feed = self._bridge.status(), self._bridge.feed
        yield CounterMetricFamily("mibes_lines_accepted", "Lines and reports taken in", status["accepted"])
        yield CounterMetricFamily(
            "mibes_windows_dropped", "Windows lost while the disk was full", status["dropped"]
        )
        yield GaugeMetricFamily(
            "mibes_room_model_in_use", "0 while the rule answers", bool(self._bridge.engine.locator.model)
        )
        kinds = [kind for kind in get_args(Kind) if kind != "vitals" or kind in self._bridge.site.watched]
        for family, values in (
            (
                CounterMetricFamily("mibes_lines_rejected", "Lines skipped", labels=["reason"]),
                status["rejected"],
            ),
            (
                CounterMetricFamily("mibes_alarms_raised", "Alarms raised", labels=["kind"]),
                {k: feed.raised[k] for k in kinds},
            ),
            (
                GaugeMetricFamily("mibes_alarms_open", "Alarms open", labels=["kind"]),
                {k: feed.open[k] for k in kinds},
            ),
            (
                GaugeMetricFamily(
                    "mibes_spooled", "Deliveries that a node has yet to store", labels=["node"]
                ),
                status["spooled"] or {},
            ),
        ):
            for name, value in values.items():
                family.add_metric([name], value)
            yield family
