"""The health endpoint and Prometheus metrics. Neither names a tag or a room."""

import hmac
from collections.abc import Iterator, Mapping

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway_bridge.console.services import Services, TheBridge, TheServices
from mibes.core.registry import task_names

router = APIRouter()


@router.get("/health")
@router.get("/healthz")
async def health(bridge: TheBridge) -> Response:
    """503 only if the engine has stopped, so that a tag's flat battery gets nobody to restart the bridge."""
    if not bridge.feed.is_fresh:
        return JSONResponse({"status": "stalled"}, 503)
    return JSONResponse({"status": "faults" if bridge.feed.snapshot.open_by_kind["fault"] else "ok"})


@router.get("/metrics")
def metrics(request: Request, services: TheServices) -> Response:
    bridge = services.bridge
    if not bridge.site.file.console.host.is_loopback:
        path = bridge.site.secrets / "metrics.token"
        given = request.headers.get("authorization", "").encode()
        if not path.exists() or not hmac.compare_digest(given, b"Bearer " + path.read_bytes().strip()):
            raise HTTPException(401, "Send secrets/metrics.token as a bearer token.")
    registry = CollectorRegistry()
    registry.register(_Collector(services))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _Collector:
    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        bridge = self._services.bridge
        status = self._services.self_check.status()
        kinds = ["button", "fault", *task_names()]
        raised = {kind: bridge.feed.raised[kind] for kind in kinds}
        still_open = {kind: bridge.feed.snapshot.open_by_kind[kind] for kind in kinds}
        has_model = bridge.engine.locator.model is not None

        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        yield counter("mibes_lines_accepted", "Lines and reports taken in", status["accepted"])
        yield counter("mibes_windows_dropped", "Windows lost while the disk was full", bridge.spool.dropped)
        yield gauge("mibes_room_model_in_use", "0 while the rule answers", has_model)
        yield _filled(counter("mibes_lines_rejected", "Lines skipped", labels=["reason"]), status["rejected"])
        yield _filled(
            counter("mibes_dropped", "Anything dropped", labels=["reason"]), status["dropped_by_reason"]
        )
        yield _filled(counter("mibes_alarms_raised", "Alarms raised", labels=["kind"]), raised)
        yield _filled(gauge("mibes_alarms_open", "Alarms open", labels=["kind"]), still_open)
        spooled = gauge("mibes_spooled", "Deliveries that a node has yet to store", labels=["node"])
        yield _filled(spooled, status["spooled"] or {})


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
