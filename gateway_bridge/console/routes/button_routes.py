"""Pairing bought buttons, for admins."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel, Field

from gateway_bridge.buttons.pairing import Candidate
from gateway_bridge.console.routes.auth_routes import admin
from gateway_bridge.console.services import TheBridge
from gateway_bridge.loop import Bridge
from gateway_bridge.now import Now
from mibes.core.errors import MibesError, Rejected
from mibes.core.records import MAX_TAG
from mibes.receivers import adverts, bthome
from mibes.site.schema import NO_RECEIVER, ButtonSection

Tag = Annotated[int, Path(ge=0, le=MAX_TAG)]

router = APIRouter(prefix="/api/buttons", dependencies=[Depends(admin)])


@router.get("")
def buttons(bridge: TheBridge) -> dict[str, Any]:
    def view(now: Now) -> dict[str, Any]:
        pairing = bridge.adverts.pairing
        listed = [
            {
                "tag": tag,
                "name": bridge.engine.wearers.label(tag),
                "address": button.address,
                "kind": button.kind,
            }
            for tag, button in sorted(bridge.engine.buttons.by_tag.items())
        ]
        candidates = [
            {
                "address": adverts.address_text(address),
                "kind": kind,
                "anchor": anchor,
                "rssi_dbm": advert.rssi_dbm,
            }
            for address, (kind, anchor, advert) in pairing.candidates.items()
        ]
        return {"buttons": listed, "pairing": pairing.state(now.monotonic_s), "candidates": candidates}

    return bridge.call(view) | {"has_receiver": bool(bridge.site.file.receivers)}


@router.post("/listen")
def listen(bridge: TheBridge) -> None:
    if not bridge.site.file.receivers:
        raise MibesError(f"There is nothing to pair with: {NO_RECEIVER}.")
    bridge.call(lambda now: bridge.adverts.pairing.start(now.monotonic_s))


class Chosen(BaseModel):
    address: str = Field(pattern="^([0-9A-F]{2}:){5}[0-9A-F]{2}$")
    key: str = Field("", max_length=100)


@router.post("/{tag}/pair")
def pair(tag: Tag, chosen: Chosen, bridge: TheBridge) -> str:
    address = adverts.address_number(chosen.address)
    candidate = bridge.adverts.pairing.candidates.get(address)
    if candidate is None:
        raise MibesError("That button has not been pressed. Begin again.")
    if tag in bridge.engine.buttons.by_tag:
        raise MibesError(f"Tag {tag} already has a button. Remove that one first.")
    _change(bridge, tag, _button_of(candidate, chosen))
    bridge.call(lambda _: bridge.adverts.pairing.candidates.pop(address, None))
    return f"It is now tag {tag}. Try it in a test round."


@router.post("/{tag}/remove")
def remove(tag: Tag, bridge: TheBridge) -> str:
    _change(bridge, tag, None)
    return f"The button of tag {tag} can no longer call."


def _change(bridge: Bridge, tag: int, button: ButtonSection | None) -> None:
    by_tag = bridge.paired_buttons.change(tag, button)
    bridge.call(lambda _: bridge.engine.use_buttons(by_tag))


def _button_of(candidate: Candidate, chosen: Chosen) -> ButtonSection:
    data = candidate.advert.data
    if candidate.kind == "ibeacon":
        return ButtonSection(address=chosen.address, pressed_frame=str(adverts.beacon_in(data)))
    button = ButtonSection.model_validate({"address": chosen.address, "key": chosen.key.strip() or None})
    try:
        bthome.read_packet(adverts.bthome_in(data) or b"\0", candidate.advert.address, button.key_bytes)
    except Rejected as error:
        raise MibesError(f"That button cannot be read: {error}.") from None
    return button
