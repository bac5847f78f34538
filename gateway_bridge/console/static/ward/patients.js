// The Patients page: each monitored bed, those that need attention first. The sepsis risk and NEWS2 each have their own mark.
import { ask, redraw } from "../shared/api.js";
import { $, draw, make, note, quiet } from "../shared/dom.js";
import { length } from "../shared/words.js";
import { detailOf, percent, riskTrend } from "./patient_detail.js";

const MARKS = { urgent: "▲ ", watch: "● " };
const LEVELS = { urgent: "Urgent", watch: "Watch", routine: "Routine" };
const CAVEAT =
  "The risk is of sepsis within 6 hours, for research. Most of its alarms are false. NEWS2 here lacks oxygen and consciousness.";

let opened = null; // the node and id of the patient whose charts are showing

const mark = (level, words) => make("span", { className: `urgency ${level ?? ""}` }, MARKS[level], words);

function standing({ stale, is_silent, urgency, quiet_s }) {
  if (stale) return make("span", { className: "bad" }, "▲ Its node is silent");
  if (is_silent) return make("span", { className: "bad" }, `▲ No observation for ${length(quiet_s)}`);
  return quiet(`${LEVELS[urgency] ?? "No model"} · observed ${length(quiet_s)} ago`);
}

function patientRow(patient) {
  const { node, bed, risks, sepsis, news2, news2_level } = patient;
  const key = `${node} ${patient.patient}`;
  const toggle = () => {
    opened = opened === key ? null : key;
    redraw();
  };
  const summary = make(
    "button",
    { onclick: toggle, ariaExpanded: opened === key },
    make(
      "span",
      { className: "whose" },
      make("strong", {}, patient.patient),
      " ",
      [node, bed].filter(Boolean).join(", "),
    ),
    mark(news2_level, `NEWS2 ${news2}`),
    risks.length ? mark(sepsis, `Sepsis ${percent(risks.at(-1))}`) : quiet("No sepsis model"),
    riskTrend(risks),
    make("span", { className: "standing" }, standing(patient)),
  );
  const isOutOfDate = patient.stale || patient.is_silent;
  const className = `patient ${isOutOfDate ? "out-of-date" : ""}`;
  return make("div", { className, dataset: { key } }, summary, opened === key && detailOf(patient));
}

export async function drawPatients() {
  const { patients, set_aside, waiting_for } = await ask("patients");
  const missing = `No list has come from ${waiting_for.join(", ")}, so any patients there are not shown.`;
  draw(
    $("#page-patients"),
    waiting_for.length > 0 && make("p", { className: "notice" }, missing),
    patients.map(patientRow),
    !patients.length && !waiting_for.length && make("p", {}, "No patient is being monitored."),
    note(CAVEAT),
    set_aside > 0 && note(`Impossible or unknown values set aside: ${set_aside}.`),
  );
}
