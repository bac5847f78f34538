// Each group's median, 90th percentile and longest wait. The scale is logarithmic, so that one long wait
// does not flatten all the rest.
import { make, svg } from "../shared/dom.js";
import { length, plural } from "../shared/words.js";

const HEIGHT = 200;
const MARGIN = { left: 58, right: 22, top: 10, bottom: 26 };
const TICKS_S = [1, 10, 60, 300, 1800, 7200, 86_400, 604_800];
const CHARACTER_WIDTH = 8;
const MEASURES = { median_s: "Median", p90_s: "90th percentile", longest_s: "Longest" };

export function waitChart(groups, width) {
  const filled = groups.filter((group) => group.calls);
  const least =
    TICKS_S.findLast((tick) => tick <= Math.min(...filled.map((group) => group.median_s))) ?? TICKS_S[0];
  const longest = Math.max(least + 1, ...filled.map((group) => group.longest_s));
  const most = TICKS_S.find((tick) => tick >= longest) ?? longest;
  const step = (width - MARGIN.left - MARGIN.right) / groups.length;
  const x = (place) => MARGIN.left + step * (place + 0.5);
  const share = (seconds) => Math.log(Math.max(seconds, least) / least) / Math.log(most / least);
  const y = (seconds) => HEIGHT - MARGIN.bottom - share(seconds) * (HEIGHT - MARGIN.bottom - MARGIN.top);
  const radius = Math.min(Math.max(step / 2.5, 1.5), 5);

  const gridLine = (tick) => [
    svg("line", { class: "grid-line", x1: MARGIN.left, x2: width, y1: y(tick), y2: y(tick) }),
    svg("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, length(tick)),
  ];
  const labelWidth = CHARACTER_WIDTH * (2 + Math.max(...groups.map(({ name }) => name.length)));
  const labelEvery = Math.ceil(labelWidth / step);
  const label = ({ name }, place) =>
    place % labelEvery === 0 && svg("text", { x: x(place), y: HEIGHT - 6, "text-anchor": "middle" }, name);
  const marks = (group, place) =>
    group.calls > 0 &&
    svg(
      "g",
      {},
      svg("title", {}, inWords(group)),
      svg("line", {
        class: "range",
        x1: x(place),
        x2: x(place),
        y1: y(group.median_s),
        y2: y(group.longest_s),
      }),
      Object.keys(MEASURES)
        .reverse()
        .map((measure) => svg("circle", { class: measure, cx: x(place), cy: y(group[measure]), r: radius })),
    );

  const keys = Object.entries(MEASURES).map(([measure, words]) =>
    make("span", { className: `key ${measure}` }, words),
  );
  return [
    make("p", { className: "legend" }, keys),
    svg(
      "svg",
      {
        class: "chart",
        viewBox: `0 0 ${width} ${HEIGHT}`,
        role: "img",
        "aria-label": "A chart of the waits",
      },
      TICKS_S.filter((tick) => tick >= least && tick <= most).map(gridLine),
      groups.map(label),
      groups.map(marks),
    ),
  ];
}

function inWords(group) {
  const waits = Object.entries(MEASURES).map(([measure, words]) => `${words} ${length(group[measure])}.`);
  return `${group.name}: ${plural(group.calls, "call")}. ${waits.join(" ")}`;
}
