// Below the alarms: recording a missed fall, and the buttons of a simulated ward.
import { act, ask, session } from "../shared/api.js";
import { $, button, draw, make } from "../shared/dom.js";
import { choice, field, openForm } from "../shared/sheets.js";
import { capitalised, forField } from "../shared/words.js";

$("#report-fall").onclick = async () => {
  const { wearables } = await ask("ward").catch(() => ({ wearables: {} }));
  openForm({
    title: "A fall that raised no alarm",
    fields: [
      make("p", { className: "quiet" }, "This calls nobody. It teaches the next model."),
      choice("Who fell?", "tag", [["", ""], ...Object.entries(wearables)], "", { required: true }),
      field("When, to within 5 minutes?", "time", {
        type: "datetime-local",
        required: true,
        value: forField(new Date()),
      }),
      field("Your name", "person", { maxLength: 64, required: true, value: session.name }),
      field("Note", "note", { maxLength: 1000 }),
    ],
    submitWords: "Record fall",
    save: (data) =>
      ask("missed-falls", { ...Object.fromEntries(data), time: new Date(data.get("time")).toISOString() }),
  });
};

export async function drawExtras() {
  $("#report-fall").hidden = !session.watched.includes("fall");
  const played = await ask("simulator");
  const chooser = $("#simulator select");
  $("#simulator").hidden = !played.length;
  draw(
    chooser,
    played.map(({ tag, name }) => new Option(name, tag)),
  );
  chooser.onchange = () => drawDeeds(played);
  drawDeeds(played);
}

function drawDeeds(played) {
  const chosen = played[$("#simulator select").selectedIndex];
  if (!chosen) return;
  const deed = (name, words) => button(words, () => act(`simulator/${chosen.tag}/${name}`));
  draw(
    $("#deeds"),
    deed("press", "Press the button"),
    chosen.emergencies.map((task) => deed(task, capitalised(task))),
    chosen.can_leave && deed("leave", "Walk to the exit"),
  );
}
