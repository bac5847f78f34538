// The History page: the shift's calls, for handover.
import { titleOf } from "../alarms/card.js";
import { ask } from "../shared/api.js";
import { $, chip, draw, make, note, panel, quiet, table } from "../shared/dom.js";
import { clock, dayAndClock, length, midnight, plural } from "../shared/words.js";
import { lastDays, lastHours, Period } from "./period.js";
import { figures } from "./report.js";

const OUTCOMES = { real: "Real", false: "False alarm", test: "Test" };
const HEADINGS = ["Time", "Who", "Where", "Waited", "Answered by", "Outcome"];

const period = new Period($("#page-history .period"), [lastHours(12), lastHours(24), lastDays(7)]);

export async function drawHistory() {
  const { query } = period;
  const [{ count, calls }, { overall }] = await Promise.all([
    ask(`history?${query}`),
    ask(`report?${query}`),
  ]);
  draw(
    $("#history"),
    overall && figures(overall),
    panel(
      plural(count, "call"),
      count ? callsTable(calls) : make("p", {}, "There were no calls in this time."),
    ),
    calls.length < count && note(`These are the latest ${calls.length}. The report's CSV has them all.`),
  );
}

export const callsTable = (calls) => table(HEADINGS, calls.map(callRow), "calls");

function callRow(call) {
  const { raised_ms, resident, tag, kind, room, found_in, wait_s, state } = call;
  const who = resident || (tag === null ? "" : `Tag ${tag}`);
  const wait = wait_s === null ? "" : length(wait_s);
  const isWaiting = state === "raised" || state === "escalated";
  const stillOpen = make("span", { className: "bad" }, isWaiting && !call.quiet ? "▲ Waiting" : "Still open");
  return [
    raised_ms >= midnight(Date.now()) ? clock(raised_ms) : dayAndClock(raised_ms),
    [make("strong", {}, who), " ", kind !== "button" && chip(titleOf(call), "plain")],
    [room ?? "Place unknown", found_in && found_in !== room && quiet(` (found in ${found_in})`)],
    call.escalated ? make("span", { className: "bad", title: "It went to everyone." }, `▲ ${wait}`) : wait,
    call.answered_by,
    state === "closed" ? OUTCOMES[call.outcome] : stillOpen,
  ];
}
