import { $, ask, draw, duration, make, table } from "./page.js";

const STATES = {
  ok: "✓ Working", unknown: "– No heartbeat seen", silent: "▲ Silent", deaf: "▲ Hears nothing",
  battery: "▲ Low battery", stuck: "▲ Button stuck", twin: "▲ Shares its id", storage: "▲ Cannot store",
};

function person(tag) {
  const notes = [tag.runner_up && `or ${tag.runner_up}`, tag.quiet_s > 10 && `last heard ${duration(tag.quiet_s)} ago`];
  const note = make("span", { className: "quiet" }, " ", notes.filter(Boolean).join(", "));
  return make("p", { className: tag.calling ? "bad" : "" }, tag.calling && "▲ ", tag.name, note);
}

function room(name, zone, tags) {
  const title = make("h3", {}, name, " ", make("span", { className: "quiet" }, zone));
  return make("div", { className: "panel" }, title, tags.length ? tags.map(person) : make("p", { className: "quiet" }, "Nobody"));
}

function door([name, { occupancy, inside, exit, decided_by }], tags, crossings) {
  const called = (id) => tags.find(({ tag }) => tag === id)?.name ?? `Tag ${id}`;
  const crossed = (c) => `${new Date(c.time_ms).toLocaleTimeString()} ${called(c.tag)} ${c.inside ? "came in" : "went out"}`;
  return make(
    "div",
    { className: "panel door" },
    make("h3", {}, `${name}: ${occupancy} inside `, exit && make("span", { className: "chip" }, "exit")),
    inside.map((tag) => make("p", {}, called(tag))),
    crossings.filter((c) => c.door === name).map((c) => make("p", { className: "quiet" }, crossed(c))),
    make("p", { className: "quiet" }, decided_by === "model" ? "From the learned model." : "From the stronger signal, until a door model is released."),
  );
}

export async function drawWard() {
  const { zones, tags, doors, crossings, devices } = await ask("ward");
  const rooms = Object.entries(zones).flatMap(([zone, names]) => names.map((name) => room(name, zone, tags.filter((t) => t.room === name))));
  const lost = tags.filter((tag) => !tag.room);
  const byModel = tags.some((tag) => tag.located_by === "model");
  const health = devices.map(({ kind, name, state, quiet_s }) => [
    kind === "gateway" ? "Gateway" : `${kind[0].toUpperCase()}${kind.slice(1)} ${name}`,
    make("span", { className: { ok: "good", unknown: "quiet" }[state] ?? "bad" }, STATES[state]),
    quiet_s === null ? "" : quiet_s < 5 ? "now" : `${duration(quiet_s)} ago`,
  ]);
  draw(
    $("#page-ward"),
    make("div", { className: "grid" }, rooms, lost.length > 0 && room("Place unknown", "", lost)),
    make("p", { className: "quiet" }, byModel ? "Rooms are from the learned model." : "Rooms are from the strongest signal, which cannot name a room that has no anchor."),
    Object.keys(doors).length > 0 && [make("h2", {}, "Doors"), make("div", { className: "grid" }, Object.entries(doors).map((entry) => door(entry, tags, crossings)))],
    make("h2", {}, "Devices"),
    make("div", { className: "panel" }, table(["Device", "State", "Last heard"], health)),
  );
}
