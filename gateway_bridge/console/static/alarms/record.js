// The form that closes an alarm, or adds to its record. It never covers the bar of calls and warnings.
import { ask, session } from "../shared/api.js";
import { $ } from "../shared/dom.js";
import { closeSheet, openSheet, whileSaving } from "../shared/sheets.js";
import { hold } from "../shared/taps.js";
import { toast } from "../shared/toast.js";

const sheet = $("#closing");
const form = $("form", sheet);
const submitButton = $(".primary", form);
let shown = null; // the alarm as this person last saw it

export function openRecord(alarm) {
  form.reset();
  $("h2", form).textContent = alarm.text;
  $("#found").hidden = alarm.tag === null || alarm.kind === "fault";
  $("#retire").hidden = !alarm.can_retire || alarm.state === "closed";
  // No room is chosen in advance, or the model would be taught its own answer.
  form.room.replaceChildren(
    new Option("Not sure", ""),
    ...session.rooms.map((room) => new Option(room, room)),
  );
  form.person.value = session.name;
  const returns = "If its cause is still there, this fault will come back.";
  adapt(alarm, alarm.kind === "fault" && alarm.state !== "closed" ? returns : "");
  openSheet(sheet);
}

// What has been typed is kept.
function adapt(alarm, notice) {
  shown = alarm;
  const isClosed = alarm.state === "closed";
  $("legend", form).textContent =
    isClosed && alarm.outcome ? `It is recorded as ${alarm.outcome}. To correct that:` : "What happened?";
  form.outcome[0].required = !isClosed;
  submitButton.textContent = isClosed ? "Add to the record" : "Close alarm";
  $("#keep-open").textContent = isClosed ? "Cancel" : "Keep it open";
  $(".notice", form).textContent = notice;
  $(".notice", form).hidden = !notice;
  hold(sheet);
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const { id, version, state, text } = shown;
  const { outcome, room, person, note, retire } = Object.fromEntries(new FormData(form));
  const verb = state === "closed" ? "note" : "close";
  const answers = { version, outcome, room: room || null, person, note, retire: Boolean(retire) };
  try {
    await whileSaving(submitButton, () => ask(`alarms/${id}/${verb}`, answers));
  } catch (error) {
    if (shown.id === id) adapt(error.alarm ?? shown, error.message);
    else toast(error.message);
    return;
  }
  if (shown.id === id) closeSheet(sheet);
  toast(verb === "close" ? `You closed this: ${text}` : "Added to the record.");
};

$("#keep-open").onclick = () => closeSheet(sheet);
