"""What the console's routes are given to work with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from gateway_bridge.console.floor_plans import FloorPlans
from gateway_bridge.console.sessions import LoginThrottle, Sessions
from gateway_bridge.console.survey import Survey
from gateway_bridge.history.calls import CallIndex
from gateway_bridge.live_settings import LiveSettings
from gateway_bridge.loop import Bridge
from gateway_bridge.messages import Messages
from gateway_bridge.outputs.notifications import Paging
from gateway_bridge.self_check import SelfCheck


@dataclass
class Services:
    bridge: Bridge
    messages: Messages
    self_check: SelfCheck
    sessions: Sessions
    settings: LiveSettings
    paging: Paging
    throttle: LoginThrottle = field(default_factory=LoginThrottle)

    def __post_init__(self) -> None:
        self.survey = Survey(self.bridge.engine)
        self.calls = CallIndex(self.bridge.site)
        self.plans = FloorPlans(self.bridge.site)


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


# These are asynchronous so that FastAPI does not spend a thread on each.
async def _the_services(request: Request) -> Services:
    return services_of(request)


async def _the_bridge(request: Request) -> Bridge:
    return services_of(request).bridge


TheServices = Annotated[Services, Depends(_the_services)]
TheBridge = Annotated[Bridge, Depends(_the_bridge)]
