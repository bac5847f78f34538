// One person's row: who they are, where, and what is wrong.
import { chip, make } from "../shared/dom.js";
import { capitalised, length } from "../shared/words.js";
import { openAdmission } from "./resident_form.js";

const LATELY_S = 30;
const PROBLEMS = {
  never: "Tag not heard yet",
  silent: "Tag cannot be heard",
  battery: "Low battery",
  stuck: "Button needs resetting",
  deaf: "Tag is not working",
  flawed: "Tag sends unusable data",
  twin: "Two tags share this number",
  back: "Heard here, but marked as away",
};

export const needsAttention = (person) => person.calling || person.problems.length > 0;

export function placeWords({ away, quiet_s, room, zone, runner_up }) {
  const place = room ?? zone;
  if (away) return "Away";
  if (!place) return quiet_s === null ? "" : `Last heard ${length(quiet_s)} ago`;
  if (quiet_s > LATELY_S) return `${place}, ${length(quiet_s)} ago`;
  return runner_up ? `${place}, or ${runner_up}` : place;
}

export function troubleWords({ calling, problems }) {
  const words = problems.map((problem) => PROBLEMS[problem] ?? `${capitalised(problem)} is not working`);
  return [calling && "Calling", ...words].filter(Boolean).join(" · ");
}

// A tag that nobody wears leads to the form that admits someone with it.
export function personRow(person) {
  const trouble = troubleWords(person);
  const place = placeWords(person);
  const kind = person.calling ? "calling" : trouble && "troubled";
  const className = `person ${kind} ${person.away ? "away" : ""}`;
  const contents = [
    make("strong", {}, person.name),
    person.at_risk && chip("at risk", "risk"),
    !person.id && chip("not admitted", "plain"),
    make(
      "span",
      { className: "detail" },
      trouble && make("b", {}, `▲ ${trouble}`),
      trouble && place && " · ",
      place,
    ),
  ];
  if (person.id) return make("a", { className, href: `#resident/${person.id}` }, contents);
  return make("button", { className, onclick: () => openAdmission(person.tag) }, contents);
}

export function formerRow({ id, name }) {
  const detail = make("span", { className: "detail" }, "Discharged");
  return make("a", { className: "person away", href: `#resident/${id}` }, make("strong", {}, name), detail);
}
