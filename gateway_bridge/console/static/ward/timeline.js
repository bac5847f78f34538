// Where a resident was: a bar for each day, and the chosen day's rooms as a list.
import { draw, make, svg, table } from "../shared/dom.js";
import { clock, day, length, midnight } from "../shared/words.js";

const MINUTES = 24 * 60;

// Each stay is its start, its end and its room. One that runs over midnight is cut there. The newest day is first.
function byDay(stays) {
  const days = new Map();
  for (const [startMs, endMs, room] of stays) {
    for (let start = midnight(startMs); start <= endMs; start = midnight(start, 1)) {
      if (!days.has(+start)) days.set(+start, []);
      days.get(+start).push([Math.max(startMs, start), Math.min(endMs, midnight(start, 1)), room]);
    }
  }
  return [...days].sort(([a], [b]) => b - a);
}

function bar(startOfDay, stays, bedroom) {
  const minuteOf = (timeMs) => (MINUTES * (timeMs - startOfDay)) / (midnight(startOfDay, 1) - startOfDay);
  const outline = ([startMs, endMs]) =>
    `M${minuteOf(startMs)} 0v1H${Math.max(minuteOf(endMs), minuteOf(startMs) + 2)}V0z`;
  const shape = (kind, isIn) => svg("path", { class: kind, d: stays.filter(isIn).map(outline).join("") });
  return svg(
    "svg",
    { viewBox: `0 0 ${MINUTES} 1`, preserveAspectRatio: "none", "aria-hidden": true },
    shape("own", ([, , room]) => room === bedroom),
    shape("other", ([, , room]) => room !== bedroom),
  );
}

export function timeline(stays, bedroom) {
  const days = byDay(stays);
  const bars = make("div", { className: "days" });
  const list = make("div", { className: "stays" });
  const stayRow = ([startMs, endMs, room]) => [clock(startMs), room, length((endMs - startMs) / 1000)];

  function choose(chosen) {
    const dayButton = ([start, own]) => {
      const properties = { ariaCurrent: start === chosen ? "date" : null, onclick: () => choose(start) };
      return make("button", properties, day(start), bar(start, own, bedroom));
    };
    const [, own] = days.find(([start]) => start === chosen);
    draw(bars, days.map(dayButton));
    draw(list, make("h3", {}, day(chosen)), table(["From", "Room", "For"], own.map(stayRow).reverse()));
  }

  choose(days[0][0]);
  const hours = make(
    "p",
    { className: "hours" },
    ["00", "06", "12", "18", "24"].map((hour) => make("span", {}, hour)),
  );
  const key = (kind, words) => make("span", { className: `key ${kind}` }, words);
  const legend = make(
    "p",
    { className: "legend" },
    bedroom && key("own", bedroom),
    key("other", bedroom ? "Elsewhere" : "Heard"),
    key("unheard", "Not heard"),
  );
  return make("div", { className: "timeline" }, make("div", {}, legend, hours, bars), list);
}
