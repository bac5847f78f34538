// Uploading each floor's picture, and placing its rooms on it.
import { act, ask, redraw } from "../shared/api.js";
import { $, button, draw, make, note, row } from "../shared/dom.js";
import { openForm } from "../shared/sheets.js";
import { placed, planOf } from "../ward/plan.js";

const chosenRooms = new Map(); // by floor: a room that is to be placed out of turn

export async function drawPlans() {
  const { floors, plans } = await ask("ward");
  draw(
    $("#plans div"),
    floors.map((floor) => floorEditor(floor, plans[floor.name])),
  );
}

const pathFor = (verb, floor) => `plans/${verb}?${new URLSearchParams({ floor: floor.name })}`;

function floorEditor(floor, plan) {
  const upload = async ({ target }) => {
    if (target.files.length) await act(pathFor("picture", floor), target.files[0]);
    target.value = "";
  };
  const input = make("input", { type: "file", accept: "image/png,image/jpeg,image/webp", onchange: upload });
  return make(
    "div",
    { className: "floor-editor", dataset: { floor: floor.name } },
    row(
      make("h3", {}, floor.name),
      make(
        "label",
        { className: "button small" },
        plan ? "Replace the picture…" : "Upload a picture…",
        input,
      ),
      plan && button("Remove…", () => confirmRemoval(floor), { className: "small" }),
    ),
    plan && placing(floor, plan),
  );
}

function placing(floor, plan) {
  const unplaced = floor.rooms.filter((room) => !Object.hasOwn(plan.rooms, room));
  const next = chosenRooms.get(floor.name) ?? unplaced[0];
  const choose = (room) => () => {
    chosenRooms.set(floor.name, room);
    redraw();
  };
  const place = ({ offsetX, offsetY, target }) => {
    const share = (offset, size) => Math.min(Math.max(offset / size, 0), 1);
    if (!next) return;
    chosenRooms.delete(floor.name);
    act(pathFor("place", floor), {
      room: next,
      x: share(offsetX, target.clientWidth),
      y: share(offsetY, target.clientHeight),
    });
  };
  const marker = ([room, spot]) =>
    button(room, choose(room), {
      className: `marker label ${room === next ? "chosen" : ""}`,
      style: placed(spot),
    });
  const waiting = (room) => button(room, choose(room), { className: "small", ariaPressed: room === next });
  return [
    next
      ? make("p", {}, "Tap the middle of ", make("strong", {}, next), ".")
      : note("Every room is placed. To move one, tap its name."),
    make(
      "div",
      { className: "scroll" },
      planOf(plan, floor.name, Object.entries(plan.rooms).map(marker), place),
    ),
    row(unplaced.map(waiting)),
  ];
}

function confirmRemoval(floor) {
  openForm({
    title: `Remove the plan of ${floor.name}?`,
    fields: note("Its rooms will have to be placed again."),
    submitWords: "Remove plan",
    save: () => ask(pathFor("remove", floor), {}),
  });
}
