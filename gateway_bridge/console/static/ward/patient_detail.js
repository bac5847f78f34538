// One patient's last hours as small charts, and what raises their risk.
import { make, note, svg } from "../shared/dom.js";

// Each chart has its name, its unit, and the range in which NEWS2 gives no points.
const VITALS = {
  hr: ["Heart rate", "/min", [51, 90]],
  resp: ["Breathing", "/min", [12, 20]],
  spo2: ["SpO₂", "%", [96, 100]],
  sbp: ["Systolic pressure", "mmHg", [111, 219]],
  temp_c: ["Temperature", "°C", [36.1, 38]],
  map: ["Mean pressure", "mmHg"],
  dbp: ["Diastolic pressure", "mmHg"],
  etco2: ["End-tidal CO₂", "mmHg"],
};
const HOURS = 12;
const WIDTH = 120;
const HEIGHT = 40;
const EDGE = 3;
// A change of risk is named only if the line shows it too.
const NOTABLE_RATIO = 1.5;
const NOTABLE_CHANGE = 0.005;

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

// `values` are hourly and end with the latest, with null where nothing was measured.
function line(values, [lowest, highest], normal) {
  const x = (hour) => WIDTH - EDGE - ((values.length - 1 - hour) * (WIDTH - 2 * EDGE)) / (HOURS - 1);
  const share = (value) => Math.min(Math.max((value - lowest) / (highest - lowest), 0), 1);
  const y = (value) => HEIGHT - EDGE - share(value) * (HEIGHT - 2 * EDGE);
  const points = values.flatMap((value, hour) => (value === null ? [] : [[x(hour), y(value)]]));
  const [cx, cy] = points.at(-1);
  return svg(
    "svg",
    { class: "spark", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": true },
    normal && svg("rect", { width: WIDTH, y: y(normal[1]), height: y(normal[0]) - y(normal[1]) }),
    svg("polyline", { points: points.join(" ") }),
    svg("circle", { cx, cy, r: 2.5 }),
  );
}

// On one logarithmic scale for everyone, from 0.2% to 30%, so that lines can be compared.
export function riskTrend(risks) {
  if (risks.length < 2) return make("span", { className: "trend" });
  const [earlier, latest] = [risks.at(-4) ?? risks[0], risks.at(-1)];
  let words = "steady";
  if (latest > earlier * NOTABLE_RATIO && latest - earlier > NOTABLE_CHANGE) words = "↗ rising";
  if (earlier > latest * NOTABLE_RATIO && earlier - latest > NOTABLE_CHANGE) words = "↘ falling";
  const logarithms = risks.map((risk) => Math.log(Math.max(risk, 1e-6)));
  return make("span", { className: "trend" }, line(logarithms, [Math.log(0.002), Math.log(0.3)]), words);
}

function vitalChart([measure, values]) {
  const [name, unit, normal] = VITALS[measure];
  const measured = values.filter((value) => value !== null);
  const [least, most] = [Math.min(...measured), Math.max(...measured)];
  // The margin keeps a steady measure from looking wild.
  const margin = measure === "temp_c" ? 1 : 0.1 * most;
  return make(
    "figure",
    {},
    make("figcaption", {}, name, make("strong", {}, `${measured.at(-1)} ${unit}`)),
    line(values, [least - margin, most + margin], normal),
    note(least === most ? "" : `${least} to ${most}`),
  );
}

function reasonWords([measure, value, factor]) {
  const [name, unit] = VITALS[measure] ?? [measure, ""];
  return make("li", {}, `${name}, now ${value} ${unit}`.trim(), `: ${factor.toFixed(1)} times the odds`);
}

export function detailOf({ recent, reasons, risks }) {
  const charts = Object.entries(recent).map(vitalChart);
  const why = reasons.length
    ? make("ul", {}, reasons.map(reasonWords))
    : note("No one measure raises it much.");
  return make(
    "div",
    { className: "patient-detail" },
    make("div", { className: "vitals" }, charts),
    note(
      charts.length
        ? `The ${HOURS} hours up to the last observation. NEWS2 gives no points in the shaded range.`
        : "There are no charts for this patient.",
    ),
    risks.length > 0 && [make("h3", {}, "What raises the sepsis risk most"), why],
  );
}
