// The Alarms page. A card keeps its place from when it appears, and new ones are added at the end.
import { act, ask } from "../shared/api.js";
import { $, make } from "../shared/dom.js";
import { secondsUntouched } from "../shared/taps.js";
import { toast } from "../shared/toast.js";
import { dayAndClock, duration, plural } from "../shared/words.js";
import { Card, isUnanswered, where } from "./card.js";
import { openRecord } from "./record.js";

const LINGER_S = 8; // a closed alarm's card stays this long, so that those below it do not jump
const HANDS_OFF_S = 3;
const TIDY_AFTER_S = 15;

const cards = new Map(); // by the alarm's id
const goneAt = new Map(); // by id, for the cards whose alarms are no longer open
const secondsSince = (then) => (performance.now() - then) / 1000;
let changedAt = 0;
let wantsOthers = false;

// The alarms for this screen. One that it has once shown stays, whichever floor its resident moves to.
export function ownAlarms({ alarms, elsewhere }) {
  return alarms.filter(({ id }) => wantsOthers || cards.has(id) || !elsewhere.includes(id));
}

export function drawOthers(count) {
  wantsOthers = false;
  $("#others").hidden = !count;
  $("#others button").textContent = `Show ${plural(count, "call")} on other floors`;
}

// `alarms` are the open ones, `closed` the latest closed calls, and `ageSeconds` how old their waits are.
export function drawAlarms({ alarms, closed, faultCount }, ageSeconds) {
  const inOrder = [...alarms].sort((a, b) => isUnanswered(b) - isUnanswered(a));
  for (const alarm of inOrder) showOpen(alarm, ageSeconds);
  const openIds = new Set(alarms.map((alarm) => alarm.id));
  for (const [id, card] of cards) {
    if (!openIds.has(id))
      showGone(
        card,
        closed.find((alarm) => alarm.id === id),
      );
  }
  tidyIfLeftAlone();

  const listedFaults = alarms.filter((alarm) => alarm.kind === "fault").length;
  $("#notes-title").hidden = !$("#notes").hasChildNodes();
  $("#faults-title").hidden = !$("#faults").hasChildNodes();
  $("#more-faults").hidden = faultCount <= listedFaults;
  $("#more-faults button").textContent = `Show all ${faultCount.toLocaleString()} faults`;
  if (faultCount <= listedFaults) $("#all-faults").replaceChildren();
  drawClosed(closed.filter((alarm) => !cards.has(alarm.id)));
}

export function forgetAlarms() {
  for (const card of cards.values()) card.element.remove();
  cards.clear();
  goneAt.clear();
}

export function scrollToUnanswered() {
  const [first] = unansweredCalls();
  first?.scrollIntoView({ block: "center" });
}

function listFor({ kind, quiet }) {
  if (kind === "fault") return "#faults";
  return quiet ? "#notes" : "#emergencies";
}

function showOpen(alarm, ageSeconds) {
  if (!cards.has(alarm.id)) {
    cards.set(alarm.id, new Card(alarm));
    $(listFor(alarm)).append(cards.get(alarm.id).element);
  }
  const card = cards.get(alarm.id);
  if (card.alarm.version !== alarm.version) changedAt = performance.now();
  goneAt.delete(alarm.id);
  card.show(alarm);
  card.showWait(alarm.elapsed_s + ageSeconds);
}

function showGone(card, asClosed) {
  const { id, version } = card.alarm;
  if (!goneAt.has(id)) {
    goneAt.set(id, performance.now());
    card.show({ ...card.alarm, state: "closed", version: version + 1 });
  }
  if (asClosed) card.show(asClosed);
  card.showWait(0);
  const goneSeconds = secondsSince(goneAt.get(id));
  // On a screen that is never left alone, it goes at last all the same.
  if (goneSeconds > LINGER_S && (secondsUntouched() > HANDS_OFF_S || goneSeconds > 10 * LINGER_S)) {
    card.element.remove();
    cards.delete(id);
    goneAt.delete(id);
  }
}

const unansweredCalls = () => [...document.querySelectorAll("#emergencies :is(.raised, .escalated)")];

// Answered calls must not keep a waiting one off a screen that nobody is using.
function tidyIfLeftAlone() {
  if (Math.min(secondsUntouched(), secondsSince(changedAt)) < TIDY_AFTER_S || $("dialog[open]")) return;
  const waiting = unansweredCalls();
  const isOutOfSight = (card) => card.getBoundingClientRect().bottom > innerHeight;
  const areFirst = waiting.every((card, place) => $("#emergencies").children[place] === card);
  if (areFirst || !waiting.some(isOutOfSight)) return;
  $("#emergencies").prepend(...waiting);
  scrollTo(0, 0);
  changedAt = performance.now();
}

let drawnClosed = "";

// Rows are made afresh when the list changes, which holds each of them for a moment.
function drawClosed(closed) {
  const contents = closed.map(({ id, version }) => `${id}.${version}`).join();
  if (contents === drawnClosed) return;
  drawnClosed = contents;
  $("#closed-calls").hidden = !closed.length;
  $("#closed-calls ul").replaceChildren(...closed.map(closedRow));
}

function closedRow(alarm) {
  const reopen = async () => {
    if (await act(`alarms/${alarm.id}/reopen`)) toast(`You reopened ${where(alarm)}: ${alarm.text}`);
  };
  const when = dayAndClock(alarm.closed_ms ?? alarm.raised_ms);
  const ending = `${alarm.found_in ?? where(alarm)}. Closed as ${alarm.outcome} by ${alarm.closed_by}, ${when}.`;
  return make(
    "li",
    { className: "steady" },
    make("p", {}, alarm.text, " ", make("span", { className: "quiet" }, ending)),
    make("button", { onclick: reopen }, "Reopen"),
    make("button", { onclick: () => openRecord(alarm) }, "Note…"),
  );
}

$("#more-faults button").onclick = async () => {
  const faults = await ask("faults").catch(() => []);
  const newest = Math.max(...faults.map((fault) => fault.id));
  const line = (fault) => make("li", {}, `${fault.text} (${duration(fault.elapsed_s)})`);
  const acknowledgeAll = () => act("faults/acknowledge", { newest });
  $("#all-faults").replaceChildren(
    make("button", { onclick: acknowledgeAll }, "Acknowledge all of these"),
    make("ul", {}, faults.map(line)),
  );
};

$("#others button").onclick = () => {
  wantsOthers = true;
};
