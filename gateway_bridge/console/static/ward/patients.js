// The Patients page: each monitored bed, the most urgent first.
import { ask } from "../shared/api.js";
import { $, draw, make, svg, table } from "../shared/dom.js";
import { duration } from "../shared/words.js";

const LEVELS = { urgent: "▲ Urgent", watch: "● Watch", routine: "Routine" };
const OLD_S = 2 * 3600;

// On one logarithmic scale for everyone, from 0.1% to 100%, so that lines can be compared.
function trend(risks) {
  if (risks.length < 2) return "";
  const points = risks.map((risk, hour) => [
    112 - 10 * (risks.length - 1 - hour),
    2 - 10 * Math.log10(Math.max(risk, 0.001)),
  ]);
  const change = risks.at(-1) / Math.max(risks.at(-4) ?? risks[0], 1e-6);
  const words = change > 1.25 ? "↗ rising" : change < 0.8 ? "↘ falling" : "→ steady";
  return make(
    "span",
    { className: "trend" },
    svg("svg", { viewBox: "0 0 114 34", "aria-hidden": true }, svg("polyline", { points: points.join(" ") })),
    words,
  );
}

function row({ patient, bed, node, urgency, risks, news2, quiet_s, stale }) {
  const age = stale ? "▲ Its node is silent" : `${quiet_s > OLD_S ? "▲ " : ""}${duration(quiet_s)} ago`;
  return [
    make("span", { className: `urgency ${stale ? "" : urgency}` }, LEVELS[urgency] ?? "No model"),
    patient,
    [node, bed].filter(Boolean).join(", "),
    risks.length ? `${(100 * risks.at(-1)).toFixed(1)}%` : "–",
    trend(risks),
    news2,
    make("span", { className: stale || quiet_s > OLD_S ? "bad" : "quiet" }, age),
  ];
}

export async function drawPatients() {
  const { patients, set_aside } = await ask("patients");
  const headings = ["Urgency", "Patient", "Where", "Risk", "Last 12 hours", "Partial NEWS2", "Last observed"];
  draw(
    $("#page-patients"),
    make(
      "div",
      { className: "panel" },
      patients.length
        ? table(headings, patients.map(row))
        : make("p", {}, "No monitor has reported a patient."),
    ),
    make(
      "p",
      { className: "quiet" },
      "The risk is of sepsis within 6 hours, for research. Most of its alarms are false. NEWS2 here lacks oxygen and consciousness.",
    ),
    set_aside > 0 &&
      make("p", { className: "quiet" }, `Impossible or unknown values set aside: ${set_aside}.`),
  );
}
