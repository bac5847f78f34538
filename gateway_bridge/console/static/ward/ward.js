// The Ward page: what is wrong first, and then one floor, or whoever matches the search.
import { ask, redraw } from "../shared/api.js";
import { $, button, draw, make, note } from "../shared/dom.js";
import { byName, plural } from "../shared/words.js";
import { deviceProblems, drawDevices, drawDoors } from "./equipment.js";
import { formerRow, needsAttention, personRow } from "./people.js";
import { livePlan } from "./plan.js";
import { openAdmission } from "./resident_form.js";

const MOST_PROBLEMS = 6; // until someone asks for them all
const MOST_FORMER = 20;

const search = $("#search");
let ward = null;
let chosenFloor = null;
let chosenRoom = null;
let showsAllProblems = false;

// So that "zoe" finds "Zoë".
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const peopleList = (rows) => make("div", { className: "people" }, rows);

export async function drawWard() {
  ward = await ask("ward");
  ward.people.sort(byName);
  show();
}

function show() {
  if (!ward) return redraw();
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  draw($("#ward"), words.length ? found(words) : [problems(), floorView()]);
  drawDoors(ward);
  drawDevices(ward.devices);
}

function found(words) {
  const hasAll = (text) => words.every((word) => plain(text).includes(word));
  const people = ward.people.filter(({ name, tag, room, at_risk }) =>
    hasAll(`${name} tag ${tag} ${room ?? ""} ${at_risk ? "at risk" : ""}`),
  );
  const former = ward.former.filter(({ name }) => hasAll(name)).slice(0, MOST_FORMER);
  if (!people.length && !former.length) return make("p", {}, "Nobody has that name, tag or room.");
  return peopleList([people.map(personRow), former.map(formerRow)]);
}

function problems() {
  const people = ward.people.filter(needsAttention);
  const rows = [
    ...people.filter((person) => person.calling).map(personRow),
    ...deviceProblems(ward.devices),
    ...people
      .filter((person) => !person.calling)
      .sort((a, b) => b.at_risk - a.at_risk)
      .map(personRow),
  ];
  const showAll = () => {
    showsAllProblems = true;
    show();
  };
  const shown = showsAllProblems ? rows : rows.slice(0, MOST_PROBLEMS);
  return make(
    "div",
    { id: "problems" },
    rows.length
      ? make("h2", {}, "Needs attention")
      : make("p", { className: "good" }, "✓ Nothing needs attention."),
    peopleList(shown),
    shown.length < rows.length && button(`Show all ${rows.length}`, showAll),
  );
}

// Someone who cannot be placed is listed on their bedroom's floor, or else on every floor.
function peopleOn(floor) {
  return ward.people.filter(
    ({ room, bedroom }) => !(room ?? bedroom) || floor.rooms.includes(room ?? bedroom),
  );
}

function floorTab(floor, isChosen) {
  const hasCall = ward.calls.some((call) => floor.rooms.includes(call.room));
  const choose = () => {
    chosenFloor = floor.name;
    chosenRoom = null;
    show();
  };
  return button(`${hasCall ? "▲ " : ""}${floor.name} · ${peopleOn(floor).length}`, choose, {
    ariaPressed: isChosen,
  });
}

function chooseRoom(room) {
  chosenRoom = room === chosenRoom ? null : room;
  show();
}

function floorView() {
  const floor = ward.floors.find(({ name }) => name === chosenFloor) ?? ward.floors[0];
  const plan = ward.plans[floor.name];
  const people = peopleOn(floor).filter(({ room }) => !chosenRoom || room === chosenRoom);
  const byModel = ward.people.some((person) => person.located_by === "model");
  const tabs = ward.floors.map((each) => floorTab(each, each === floor));
  const title = chosenRoom ? `In ${chosenRoom}` : plural(people.length, "resident");
  return make(
    "div",
    { id: "floor" },
    tabs.length > 1 && make("div", { className: "row tabs" }, tabs),
    plan && livePlan(plan, floor.name, ward, chosenRoom, chooseRoom),
    make(
      "h2",
      {},
      title,
      " ",
      chosenRoom && button("Show everyone", () => chooseRoom(null), { className: "small" }),
    ),
    people.length ? peopleList(people.map(personRow)) : make("p", {}, "Nobody is here."),
    note(
      byModel
        ? "Rooms are from the learned model."
        : "Rooms are from the strongest signal, which cannot name a room that has no anchor.",
    ),
  );
}

search.oninput = show;
$("#admit").onclick = () => openAdmission();
