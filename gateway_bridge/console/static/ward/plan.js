// A floor's picture, with a marker on each room that has been placed.
import { make } from "../shared/dom.js";

const MOST_NAMES = 3;

export function planOf(plan, floorName, markers, onclick = null) {
  const { picture, width, height } = plan;
  const image = make("img", {
    src: `api/plans/${picture}.webp`,
    alt: `Plan of ${floorName}`,
    width,
    height,
    onclick,
  });
  // A tall picture is kept within the screen's height.
  return make(
    "div",
    { className: "plan", style: { maxWidth: `${(75 * width) / height}vh` } },
    image,
    markers,
  );
}

export const placed = ([x, y]) => ({ left: `${100 * x}%`, top: `${100 * y}%` });

export function livePlan(plan, floorName, { people, calls }, chosenRoom, chooseRoom) {
  const marker = ([room, place]) => {
    const present = people.filter((person) => person.room === room && !person.away);
    const states = calls.filter((call) => call.room === room).map((call) => call.state);
    const isAnswered = states.every((state) => state === "acknowledged");
    const kind = states.length ? `calling ${isAnswered ? "answered" : ""}` : "";
    const properties = {
      className: `marker ${kind} ${room === chosenRoom ? "chosen" : ""}`,
      style: placed(place),
      title: room,
      ariaLabel: `${room}: ${states.length ? "a call, " : ""}${present.length} here`,
      onclick: () => chooseRoom(room),
    };
    return make(
      "button",
      properties,
      make("span", { className: "room" }, states.length > 0 && "▲ ", room),
      make("span", { className: "names" }, names(present)),
      present.length > 0 && make("span", { className: "count" }, present.length),
    );
  };
  return planOf(plan, floorName, Object.entries(plan.rooms).map(marker));
}

// Whoever is calling comes first, and then those at risk.
function names(people) {
  const inOrder = [...people].sort((a, b) => b.calling - a.calling || b.at_risk - a.at_risk);
  const shown = inOrder.slice(0, people.length > MOST_NAMES ? MOST_NAMES - 1 : MOST_NAMES);
  const shortName = ({ id, name }) => (id ? name.split(" ")[0] : name);
  return [
    shown.map((person) => make("span", { className: person.at_risk ? "risk" : "" }, shortName(person))),
    shown.length < people.length && make("span", {}, `+${people.length - shown.length}`),
  ];
}
