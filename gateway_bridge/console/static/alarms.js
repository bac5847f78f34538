import { $, act, draw, duration, make, session } from "./page.js";

const KINDS = { button: "Call for help", fall: "Possible fall", door: "Left by an exit", vitals: "Urgent vital signs", fault: "Fault" };
const SOURCES = { model: "Room from the learned model", rule: "Room from the strongest signal" };

export const where = (alarm) => alarm.room ?? alarm.zone ?? "Place unknown";

function heading(alarm) {
  if (alarm.state === "acknowledged") return `✓ ${KINDS[alarm.kind]} · acknowledged by ${alarm.acknowledged_by}`;
  return `▲ ${KINDS[alarm.kind]}${alarm.state === "escalated" ? " · nobody has answered" : ""}`;
}

function card(alarm, ageSeconds) {
  const fault = alarm.kind === "fault";
  const line = (className, text) => text && make("p", { className }, text);
  const notes = [SOURCES[alarm.located_by], alarm.presses > 1 && `${alarm.presses} times`, alarm.unknown && "Unknown tag or anchor"];
  const button = (className, text, onclick) => make("button", { className, onclick }, text);
  return make(
    "article",
    { className: `alarm ${alarm.kind} ${alarm.state}`, id: `alarm-${alarm.id}` },
    make(
      "div",
      {},
      line("kind", heading(alarm)),
      line("where", !fault && where(alarm)),
      line("maybe", alarm.runner_up && `or possibly ${alarm.runner_up}`),
      line("who", alarm.text),
      line("how", notes.filter(Boolean).join(" · ")),
    ),
    make(
      "div",
      { className: "side" },
      make("p", { className: "elapsed", ariaLive: "off" }, duration(alarm.elapsed_s + ageSeconds)),
      make(
        "div",
        { className: "actions" },
        alarm.state !== "acknowledged" && button("acknowledge", "Acknowledge", () => act(`alarms/${alarm.id}/acknowledge`)),
        button("close", "Close…", () => askToClose(alarm)),
      ),
    ),
  );
}

export function drawAlarms(alarms, ageSeconds, stale) {
  const cards = (faults) => alarms.filter((a) => (a.kind === "fault") === faults).map((a) => card(a, ageSeconds));
  draw($("#emergencies"), cards(false));
  draw($("#faults"), cards(true));
  $("#calm").hidden = stale || $("#emergencies").hasChildNodes();
  $("#faults-title").hidden = !$("#faults").hasChildNodes();
}

function askToClose(alarm) {
  const dialog = $("#closing"), form = $("form", dialog);
  form.reset();
  $("h2", form).textContent = alarm.text;
  $("#found").hidden = alarm.tag === null || alarm.kind === "fault";
  // No room is chosen in advance, or the model would be taught its own answer.
  form.room.replaceChildren(new Option("Not sure", ""), ...session.rooms.map((room) => new Option(room, room)));
  form.person.value = session.name;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const answers = Object.fromEntries(new FormData(form));
    if (await act(`alarms/${alarm.id}/close`, { ...answers, room: answers.room || null })) dialog.close();
  };
  $("#keep-open").onclick = () => dialog.close();
  dialog.showModal();
}

function askAboutMissedFall(wearables) {
  const dialog = $("#missed"), form = $("form", dialog), now = new Date();
  form.reset();
  form.tag.replaceChildren(new Option("", ""), ...Object.entries(wearables).map(([tag, name]) => new Option(name, tag)));
  form.time.value = new Date(now - now.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  form.person.value = session.name;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const answers = Object.fromEntries(new FormData(form));
    if (await act("missed-falls", { ...answers, time: new Date(answers.time).toISOString() })) dialog.close();
  };
  $("button[type=button]", form).onclick = () => dialog.close();
  dialog.showModal();
}

export function drawExtras(ward) {
  const falls = session.watched.includes("fall"), exits = Object.values(ward.doors).some((door) => door.exit);
  Object.assign($("#report-fall"), { hidden: !falls, onclick: () => askAboutMissedFall(ward.wearables) });
  const tags = ward.tags.filter(({ tag }) => ward.simulator.includes(tag));
  const button = (deed, words) => ({ tag, name }) => make("button", { onclick: () => act(`simulator/${tag}/${deed}`) }, `${words}: ${name}`);
  const row = (buttons) => buttons.length > 0 && make("p", { className: "row" }, buttons);
  $("#simulator").hidden = !tags.length;
  draw(
    $("#simulator"),
    make("h3", {}, "Try it: these tags are being played by a program"),
    row(tags.map(button("press", "Press"))),
    falls && row(tags.map(button("fall", "Fall"))),
    exits && row(tags.filter((tag) => tag.at_risk).map(button("leave", "Walk to the exit"))),
  );
}
