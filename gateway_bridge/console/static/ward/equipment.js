// The doors and the devices, at the foot of the Ward page.
import { $, chip, draw, make, note, table } from "../shared/dom.js";
import { capitalised, clock, length } from "../shared/words.js";

const FAULTS = {
  silent: "Silent",
  deaf: "Hears nothing",
  twin: "Shares its id",
  storage: "Cannot store",
};
const NOW_S = 5;

const isFaulty = ({ state }) => state !== "ok" && state !== "unknown";
const nameOf = ({ kind, name }) => (kind === "gateway" ? "Gateway" : `${capitalised(kind)} ${name}`);
const faultWords = ({ state }) => `▲ ${FAULTS[state] ?? capitalised(state)}`;

export function deviceProblems(devices) {
  const problem = (device) =>
    make(
      "div",
      { className: "person troubled" },
      make("strong", {}, nameOf(device)),
      make("b", { className: "detail" }, faultWords(device)),
    );
  return devices.filter(isFaulty).map(problem);
}

function deviceRow(device) {
  let state = make("span", { className: "good" }, "✓ Working");
  if (device.state === "unknown") state = make("span", { className: "quiet" }, "No heartbeat seen");
  if (isFaulty(device)) state = make("span", { className: "bad" }, faultWords(device));
  const heard = device.quiet_s < NOW_S ? "now" : `${length(device.quiet_s)} ago`;
  return [nameOf(device), state, device.quiet_s === null ? "" : heard];
}

export function drawDevices(devices) {
  const working = devices.filter(({ state }) => state === "ok");
  $("#devices summary").textContent = `Equipment: ${working.length} of ${devices.length} working`;
  draw($("#devices div"), table(["Device", "State", "Last heard"], devices.map(deviceRow)));
}

export function drawDoors({ doors, people, crossings }) {
  const called = (tag) => people.find((person) => person.tag === tag)?.name ?? `Tag ${tag}`;
  const crossed = ({ time_ms, tag, inside }) =>
    note(`${clock(time_ms)} ${called(tag)} ${inside ? "came in" : "went out"}`);
  const door = ([name, { occupancy, inside, exit, decided_by }]) =>
    make(
      "div",
      { className: "panel door" },
      make("h3", {}, `${name}: ${occupancy} inside `, exit && chip("exit")),
      make("p", {}, inside.map(called).join(", ")),
      crossings.filter((crossing) => crossing.door === name).map(crossed),
      note(
        decided_by === "model"
          ? "From the learned model."
          : "From the stronger signal, until a door model is released.",
      ),
    );
  $("#doors").hidden = !Object.keys(doors).length;
  draw($("#doors .grid"), Object.entries(doors).map(door));
}
