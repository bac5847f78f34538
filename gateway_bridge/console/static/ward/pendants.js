// The test round. A press is a test only between "Test" and "That was me". Any other press is a call.
import { act, ask, session } from "../shared/api.js";
import { $, button, draw, make, quiet, row } from "../shared/dom.js";
import { alphabetical, byName, dayAndClock, midnight } from "../shared/words.js";

const DUE_AFTER_DAYS = 7;

const byBedroom = (a, b) => alphabetical(a.bedroom ?? "", b.bedroom ?? "") || byName(a, b);
const isFresh = ({ passed }) => passed?.time_ms >= midnight(Date.now(), 1 - DUE_AFTER_DAYS);

export async function drawPendants() {
  const pendants = (await ask("pendants")).sort(byBedroom);
  const done = pendants.filter(isFresh).length;
  draw(
    $("#pendants"),
    make("p", {}, `${done} of ${pendants.length} passed in the last ${DUE_AFTER_DAYS} days.`),
    make("progress", { max: pendants.length || 1, value: done }),
    make("div", { className: "pendants" }, pendants.map(pendantRow)),
  );
}

function pendantRow(pendant) {
  const { tag, name, bedroom, passed, trial } = pendant;
  const last = passed
    ? `${isFresh(pendant) ? "✓ " : ""}Passed ${dayAndClock(passed.time_ms)}, by ${passed.by}`
    : "Never tested";
  return make(
    "div",
    { className: `pendant ${trial?.state ?? ""}`, dataset: { tag } },
    make(
      "p",
      {},
      make("strong", {}, name),
      quiet([`Tag ${tag}`, bedroom].filter(Boolean).join(" · ")),
      make("span", { className: isFresh(pendant) ? "good" : "quiet" }, last),
    ),
    trial
      ? underTest(tag, trial)
      : button("Test", () => act(`pendants/${tag}/start`), { ariaLabel: `Test ${name}` }),
  );
}

function underTest(tag, { state, by, left_s }) {
  const step = (words, ...buttons) =>
    make("div", { className: "step", dataset: { state } }, make("b", {}, words), row(buttons));
  const stop = () => act(`pendants/${tag}/stop`);
  if (by !== session.name) return step(`${by} is testing it.`);
  if (state === "waiting") return step(`Press the pendant now. ${left_s} s left.`, button("Cancel", stop));
  return step(
    `A press was heard. It becomes a call in ${left_s} s.`,
    button("That was not me", stop),
    button("That was me", () => act(`pendants/${tag}/confirm`), { className: "primary" }),
  );
}
