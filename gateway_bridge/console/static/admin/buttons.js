// Pairing a bought button by pressing it.
import { act, ask } from "../shared/api.js";
import { $, button, draw, make, note, table } from "../shared/dom.js";
import { field, openForm } from "../shared/sheets.js";

const KINDS = { bthome: "BTHome", encrypted: "BTHome, encrypted", ibeacon: "iBeacon pendant" };
const STEPS = { listening: "Do not press it yet…", waiting: "Now press the button, close to a receiver." };

export async function drawButtons() {
  const { buttons, pairing, candidates, has_receiver } = await ask("buttons");
  const small = { className: "small" };
  const listedRow = ({ tag, name, kind, address }) => [
    name,
    KINDS[kind],
    address,
    button("Remove…", () => confirmRemoval(tag), small),
  ];
  const candidateRow = (found) => [
    found.address,
    KINDS[found.kind],
    `${found.rssi_dbm} dBm at ${found.anchor}`,
    button("Pair…", () => openPairing(found), small),
  ];
  const begin = button("Pair a button", () => act("buttons/listen"), { disabled: !has_receiver });
  draw(
    $("#buttons div"),
    !has_receiver &&
      note("Bought buttons need an ESPHome proxy, or a Pi's own Bluetooth, among the anchors."),
    buttons.length > 0 && table(["Tag", "Kind", "Address", ""], buttons.map(listedRow), "stacked"),
    pairing !== "off" && make("p", { className: "notice" }, STEPS[pairing]),
    candidates.length > 0 &&
      table(["Just pressed", "Kind", "Heard", ""], candidates.map(candidateRow), "stacked"),
    make("p", {}, begin),
  );
}

function openPairing({ address, kind }) {
  openForm({
    title: `Pair ${address}`,
    fields: [
      note("Check that this address is the one on the button, or in its maker's app."),
      field("Tag number", "tag", { type: "number", min: 0, max: 65535, required: true }),
      kind === "encrypted" && field("Its key", "key", { required: true, spellcheck: false }),
    ],
    submitWords: "Pair",
    save: (data) => ask(`buttons/${Number(data.get("tag"))}/pair`, { address, key: data.get("key") ?? "" }),
  });
}

function confirmRemoval(tag) {
  openForm({
    title: `Remove the button of tag ${tag}?`,
    fields: note("Its presses will no longer raise a call."),
    submitWords: "Remove button",
    save: () => ask(`buttons/${tag}/remove`, {}),
  });
}
