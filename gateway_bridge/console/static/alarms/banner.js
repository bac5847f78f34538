// What is always in sight or earshot, on every page: the warnings, the summary of calls, the title and the sound.
import { session } from "../shared/api.js";
import { $ } from "../shared/dom.js";
import { duration, plural } from "../shared/words.js";
import { isAwake } from "./awake.js";
import { isUnanswered, where } from "./card.js";
import { isBlocked, sound } from "./sound.js";

export function showWarnings({ isStale, silenceSeconds, wasSignedOut }) {
  document.body.classList.toggle("stale", isStale);
  $("#stale").hidden = !isStale;
  $("#stale-why").textContent = `No news for ${duration(silenceSeconds)}. New alarms will not appear here.`;
  $("#signed-out").hidden = !wasSignedOut;
  $("#muted").hidden = !session.name || !isBlocked();
  $("#may-sleep").hidden = !session.name || isAwake();
}

// It names the newest waiting call first. `othersCount` is of the calls that are left to other floors' staff.
export function showSummary(calls, { faultCount, noteCount, othersCount, ageSeconds, isCurrent }) {
  const faults = faultCount ? plural(faultCount, "fault") : "";
  $("#calling").hidden = !calls.length;
  $("#calm").hidden = Boolean(calls.length) || !isCurrent;
  $("#calm .words").textContent = othersCount ? "No calls on your floors" : "No calls for help";
  $("#calm .faults").textContent = othersCount ? `${othersCount} elsewhere` : "";
  const equipment = faults ? `▲ ${faults} with the equipment` : "No faults";
  $("#calm .detail").textContent = noteCount ? `● ${noteCount} to check · ${equipment}` : equipment;
  if (!calls.length) return;

  const waiting = calls.filter(isUnanswered);
  const longest = Math.max(...calls.map((call) => call.elapsed_s)) + ageSeconds;
  const waitingSince = (call) => call.unanswered_ms ?? call.raised_ms;
  const newestFirst = [...(waiting.length ? waiting : calls)].sort(
    (a, b) => waitingSince(b) - waitingSince(a),
  );
  const lead = waiting.length ? `${waiting.length} unanswered` : "All answered";
  const detail = `${lead}: ${[...new Set(newestFirst.map(where))].join(", ")}`;
  $("#calling").classList.toggle("answered", !waiting.length);
  $("#calling .count").textContent = `▲ ${plural(calls.length, "call")} · longest ${duration(longest)}`;
  $("#calling .faults").textContent = faults;
  $("#calling .detail").textContent = detail;
  $("#calling").ariaLabel = `Help needed: ${plural(calls.length, "call")}, ${detail}`;
}

export function announce(calls, { isStale, wasSignedOut, unansweredFaults }) {
  const waiting = calls.filter(isUnanswered);
  if (isStale) document.title = "⚠ NOT CONNECTED";
  else if (calls.length)
    document.title = `▲ ${plural(calls.length, "call")}: ${where(waiting[0] ?? calls[0])}`;
  else document.title = wasSignedOut ? "⚠ SIGNED OUT" : "MIBES";

  if (waiting.length) sound("emergency");
  else if (isStale || wasSignedOut) sound("stale");
  else if (unansweredFaults) sound("fault");
}
