// The printable report on how long calls waited.
import { ask, redraw, session } from "../shared/api.js";
import { $, draw, make, note, panel, table } from "../shared/dom.js";
import { length } from "../shared/words.js";
import { waitChart } from "./chart.js";
import { lastDays, Period } from "./period.js";

const METHOD =
  "A wait runs from the alarm to the first answer. Tests, and calls that are still waiting, are left out. " +
  "Nine calls in ten waited no longer than the 90th percentile.";

const period = new Period($("#page-report .period"), [lastDays(30), lastDays(7), lastDays(90)]);
const longDate = new Intl.DateTimeFormat([], { dateStyle: "long" });
const shortDate = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });

export function figures({ calls, median_s, p90_s, longest_s }) {
  const figure = (value, words) => make("p", {}, make("strong", {}, value), words);
  return make(
    "div",
    { className: "figures" },
    figure(calls.toLocaleString(), "answered"),
    figure(length(median_s), "median wait"),
    figure(length(p90_s), "90th percentile"),
    figure(length(longest_s), "longest wait"),
  );
}

export async function drawReport() {
  const { query, bounds } = period;
  const report = await ask(`report?${query}`);
  if ($("#page-report").hidden) return; // a chart needs its width
  const dates = longDate.formatRange(bounds.start_ms, (bounds.end_ms ?? Date.now()) - 1);
  $("#calls-file").href = `api/calls.csv?${query}`;
  draw(
    $("#report"),
    make("h2", {}, `Waits at ${session.site}, ${dates}`, session.simulated && " (simulated)"),
    report.overall
      ? [figures(report.overall), charts(report)]
      : make("p", {}, "No call was answered in this time."),
    note(`${METHOD} Times are those of ${query.get("zone")}.`),
  );
}

function charts({ by_day, by_hour, by_floor }) {
  const width = $("#report").clientWidth - 36;
  const floorRow = ({ name, calls, median_s, p90_s, longest_s }) => [
    name,
    calls.toLocaleString(),
    ...[median_s, p90_s, longest_s].map(length),
  ];
  const floorTable = table(
    ["Floor", "Calls", "Median", "90th percentile", "Longest"],
    by_floor.map(floorRow),
  );
  return [
    panel("By day", waitChart(everyDay(by_day), width)),
    panel("By hour of the day", waitChart(everyHour(by_hour), width)),
    panel("By floor", waitChart(by_floor, width), floorTable),
  ];
}

// A day or an hour without calls keeps its place on the chart.
function everyDay(groups) {
  const byDate = new Map(groups.map((group) => [group.name, group]));
  const days = [];
  for (let ms = Date.parse(groups[0].name); ms <= Date.parse(groups.at(-1).name); ms += 86_400_000) {
    const date = new Date(ms).toISOString().slice(0, 10);
    days.push({ ...byDate.get(date), name: shortDate.format(new Date(`${date}T12:00`)) });
  }
  return days;
}

function everyHour(groups) {
  const hour = (_, number) => ({
    ...groups.find(({ name }) => Number(name) === number),
    name: `${number}:00`,
  });
  return Array.from({ length: 24 }, hour);
}

$("#print").onclick = () => print();
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth && !$("#page-report").hidden) redraw();
  drawnWidth = innerWidth;
});
