// One alarm's card. It keeps its size and its buttons' places through every state.
import { act, session } from "../shared/api.js";
import { make } from "../shared/dom.js";
import { hold } from "../shared/taps.js";
import { toast } from "../shared/toast.js";
import { duration, length } from "../shared/words.js";
import { openRecord } from "./record.js";

const LONG_ROOM_NAME = 11; // characters. A longer name is set smaller, to leave room for the resident
const TITLES = { button: "Call for help", door: "Left by an exit", fault: "Fault" };
export const titleOf = ({ kind, quiet }) =>
  quiet ? "To check" : (TITLES[kind] ?? session.titles[kind] ?? "Alarm");
const SOURCES = { model: "Room from the learned model", rule: "Room from the strongest signal" };

export const where = (alarm) => alarm.room ?? alarm.zone ?? "Place unknown";
export const isUnanswered = (alarm) => alarm.state === "raised" || alarm.state === "escalated";

function heading(alarm) {
  switch (alarm.state) {
    case "acknowledged":
      return `✓ acknowledged by ${alarm.acknowledged_by}`;
    case "closed":
      return alarm.closed_by ? `✓ closed by ${alarm.closed_by}` : "✓ no longer listed";
    case "escalated":
      return `▲ ${titleOf(alarm)} · unanswered`;
    default:
      return `${alarm.quiet ? "●" : "▲"} ${titleOf(alarm)}`;
  }
}

function doubt({ last_heard_ms, raised_ms, runner_up, state }, waitedSeconds) {
  if (last_heard_ms && state !== "closed") {
    return `Last heard there ${length(waitedSeconds + (raised_ms - last_heard_ms) / 1000)} ago`;
  }
  return runner_up ? `or possibly ${runner_up}` : "";
}

function notes(alarm) {
  const repeats = alarm.presses > 1 && `${alarm.presses} times`;
  const stranger = alarm.unknown && "Unknown tag or anchor";
  return [alarm.remark, repeats, stranger, SOURCES[alarm.located_by]].filter(Boolean).join(" · ");
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export class Card {
  #isSaving = false;
  #lines = {};

  constructor(alarm) {
    const line = (className) => {
      this.#lines[className] = make("p", { className });
      return this.#lines[className];
    };
    // The three buttons are separate, so that a second tap on one can never undo the first.
    this.answerButton = make("button", { className: "acknowledge", onclick: () => this.#acknowledge() });
    this.backButton = make("button", { className: "back", onclick: () => this.#goBack() });
    this.recordButton = make("button", { className: "close", onclick: () => openRecord(this.alarm) });
    this.element = make(
      "article",
      { id: `alarm-${alarm.id}` },
      line("kind"),
      Object.assign(line("elapsed"), { ariaLive: "off" }),
      make("div", { className: "about" }, line("where"), line("maybe"), line("who"), line("how")),
      make("div", { className: "actions" }, this.answerButton, this.backButton, this.recordButton),
    );
    this.show(alarm);
  }

  show(alarm) {
    if (alarm === this.alarm) return;
    const before = this.alarm;
    this.alarm = alarm;
    this.element.className = `alarm ${alarm.quiet ? "fault note" : alarm.kind} ${alarm.state}`;
    setText(this.#lines.kind, heading(alarm));
    setText(this.#lines.where, alarm.kind === "fault" ? "" : where(alarm));
    this.#lines.where.classList.toggle("long", where(alarm).length > LONG_ROOM_NAME);
    setText(this.#lines.who, alarm.text);
    setText(this.#lines.how, notes(alarm));
    this.#labelButtons();
    if (alarm.version !== before?.version || isUnanswered(alarm) !== isUnanswered(before)) hold(this.element);
  }

  showWait(seconds) {
    setText(this.#lines.maybe, doubt(this.alarm, seconds));
    setText(this.#lines.elapsed, this.alarm.state === "closed" ? "" : duration(seconds));
  }

  #labelButtons() {
    const { state, kind, reopens } = this.alarm;
    const answerWords = { acknowledged: "✓ Answered", closed: "✓ Done" }[state] ?? "Acknowledge";
    setText(this.answerButton, this.#isSaving ? "Saving…" : answerWords);
    // It stays in the page when it has nothing to do, so that it keeps the keyboard's focus.
    this.answerButton.toggleAttribute("data-inert", !isUnanswered(this.alarm));

    let backWords = "";
    if (state === "closed" ? kind !== "fault" : reopens) backWords = "Reopen";
    else if (state === "acknowledged") backWords = "Undo";
    setText(this.backButton, backWords);
    this.backButton.style.visibility = backWords ? "" : "hidden";
    setText(this.recordButton, state === "closed" ? "Note…" : "Close…");
  }

  async #send(id, verb, body, doneWords) {
    if (this.#isSaving) return;
    this.#isSaving = true;
    this.#labelButtons();
    const answer = await act(`alarms/${id}/${verb}`, body);
    this.#isSaving = false;
    this.#labelButtons();
    if (!answer) return;
    const { kind, text } = answer.alarm;
    const subject = kind === "fault" ? text : `${where(answer.alarm)}: ${text}`;
    toast(`${doneWords} ${subject}${answer.saved ? "" : " The bridge is still saving this."}`);
  }

  #acknowledge() {
    this.#send(this.alarm.id, "acknowledge", { version: this.alarm.version }, "You acknowledged");
  }

  #goBack() {
    const { id, version, state, reopens } = this.alarm;
    this.answerButton.focus({ preventScroll: true }); // this button is about to be hidden
    if (state === "closed" || reopens) this.#send(reopens ?? id, "reopen", {}, "You reopened");
    else this.#send(id, "unacknowledge", { version }, "Undone. Waiting again:");
  }
}
