// Below the alarms: recording a missed fall, and the buttons of a simulated ward.
import { $, act, ask, closeSheet, draw, make, openSheet, session, whileSaving } from "./page.js";

const sheet = $("#missed");
const form = $("form", sheet);

$("#report-fall").onclick = async () => {
  const { wearables } = await ask("ward").catch(() => ({ wearables: {} }));
  const now = new Date();
  const choices = Object.entries(wearables).map(([tag, name]) => new Option(name, tag));
  form.reset();
  form.tag.replaceChildren(new Option("", ""), ...choices);
  form.time.value = new Date(now - now.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  form.person.value = session.name;
  openSheet(sheet);
};

form.onsubmit = async (event) => {
  event.preventDefault();
  const answers = Object.fromEntries(new FormData(form));
  const fall = { ...answers, time: new Date(answers.time).toISOString() };
  if (await whileSaving($(".primary", form), () => act("missed-falls", fall))) closeSheet(sheet);
};

$("button[type=button]", form).onclick = () => closeSheet(sheet);

export async function drawExtras() {
  $("#report-fall").hidden = !session.watched.includes("fall");
  const played = await ask("simulator");
  const row = (deed, words, tags) => {
    const button = ({ tag, name }) => make("button", { onclick: () => act(`simulator/${tag}/${deed}`) }, `${words}: ${name}`);
    return tags.length > 0 && make("p", { className: "row" }, tags.map(button));
  };
  $("#simulator").hidden = !played.length;
  draw(
    $("#simulator"),
    make("h3", {}, "Try it: these tags are being played by a program"),
    row("press", "Press", played),
    played[0]?.emergencies.map((task) => row(task, task[0].toUpperCase() + task.slice(1), played)),
    row("leave", "Walk to the exit", played.filter((tag) => tag.can_leave)),
  );
}
