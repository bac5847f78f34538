// The forms that admit, change and discharge a resident.
import { ask, session } from "../shared/api.js";
import { make } from "../shared/dom.js";
import { choice, field, openForm, tick } from "../shared/sheets.js";

const HIGHEST_TAG = 65535;

function fields({ name = "", tag, bedroom, at_risk = false }) {
  const rooms = [["", "None"], ...session.rooms.map((room) => [room, room])];
  return [
    field("Name", "name", { value: name, required: true, maxLength: 64 }),
    field("Tag number", "tag", {
      value: tag ?? "",
      type: "number",
      min: 0,
      max: HIGHEST_TAG,
      required: true,
    }),
    choice("Bedroom", "bedroom", rooms, bedroom ?? ""),
    tick("At risk: raise an alarm if they leave", "at_risk", at_risk),
  ];
}

const detailsOf = (data) => ({
  name: data.get("name"),
  tag: Number(data.get("tag")),
  bedroom: data.get("bedroom"),
  at_risk: data.has("at_risk"),
});

export function openAdmission(tag) {
  openForm({
    title: "Admit a resident",
    fields: fields({ tag }),
    submitWords: "Admit",
    save: (data) => ask("residents", detailsOf(data)),
  });
}

// Only what was changed is sent, so that it cannot undo what a colleague changed meanwhile.
export function openChange(resident) {
  const isChanged = ([key, value]) => value !== (resident[key] ?? "");
  const save = (data) => {
    const changes = Object.entries(detailsOf(data)).filter(isChanged);
    return changes.length && ask(`residents/${resident.id}/change`, Object.fromEntries(changes));
  };
  const title = resident.tag === null ? `Admit ${resident.name} again` : `Change ${resident.name}`;
  openForm({ title, fields: fields(resident), submitWords: "Save", save });
}

export function openDischarge({ id, name, tag }) {
  openForm({
    title: `Discharge ${name}?`,
    fields: make("p", {}, `Tag ${tag} becomes free. Their past calls are kept.`),
    submitWords: "Discharge",
    save: () => ask(`residents/${id}/discharge`, {}),
  });
}
