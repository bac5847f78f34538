"""What the console's routes are given to work with."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from gateway_bridge.console.sessions import LoginThrottle, Sessions
from gateway_bridge.console.survey import Survey
from gateway_bridge.loop import Bridge
from gateway_bridge.messages import Messages
from gateway_bridge.self_check import SelfCheck


@dataclass
class Services:
    bridge: Bridge
    messages: Messages
    self_check: SelfCheck
    sessions: Sessions
    throttle: LoginThrottle = field(default_factory=LoginThrottle)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.bridge.engine)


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
