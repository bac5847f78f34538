// One resident's page. The bridge logs each look, so it is drawn only on arrival and after a change.
import { callsTable } from "../history/history.js";
import { act, ask } from "../shared/api.js";
import { $, button, chip, draw, make, note, panel, row, table } from "../shared/dom.js";
import { dayAndClock } from "../shared/words.js";
import { placeWords, troubleWords } from "./people.js";
import { openChange, openDischarge } from "./resident_form.js";
import { timeline } from "./timeline.js";

export async function drawResident(id) {
  const [look, { people }] = await Promise.all([ask(`residents/${Number(id)}/look`, {}), ask("ward")]);
  if (location.hash !== `#resident/${id}`) return;
  const { resident, stays, calls, accesses } = look;
  const accessRows = accesses.map(({ time_ms, person, deed }) => [dayAndClock(time_ms), `${person} ${deed}`]);
  const parts = [
    make("a", { href: "#ward", className: "back-link" }, "‹ Ward"),
    about(
      resident,
      people.find((person) => person.id === resident.id),
    ),
    panel(
      "Rooms",
      stays.length ? timeline(stays, resident.bedroom) : note("Their tag has not been placed yet."),
    ),
    panel("Latest calls", calls.length ? callsTable(calls) : note("They have made no calls.")),
    panel("Who has looked, or made a change", table(["When", "What"], accessRows)),
  ];
  $("#page-resident").replaceChildren();
  draw($("#page-resident"), parts);
}

// `present` is their row of the ward, which someone who has been discharged lacks.
function about(resident, present) {
  const { id, name, tag, bedroom, at_risk, away_ms } = resident;
  const title = [name, " ", at_risk && chip("at risk", "risk"), " ", away_ms && chip("away", "plain")];
  if (!present) {
    const since = dayAndClock(resident.wearings.at(-1).end_ms ?? Date.now());
    return panel(
      title,
      make("p", {}, `Discharged on ${since}.`),
      row(button("Admit again…", () => openChange(resident))),
    );
  }
  const trouble = troubleWords(present);
  const place = away_ms ? `Away since ${dayAndClock(away_ms)}` : placeWords(present);
  return panel(
    title,
    trouble && make("p", { className: "bad" }, `▲ ${trouble}`),
    place && make("p", {}, `At ${new Date().toLocaleTimeString()}: ${place}`),
    note(`Tag ${tag}. ${bedroom ? `Their room is ${bedroom}.` : "They have no bedroom set."}`),
    row(
      button("Change details or tag…", () => openChange(resident)),
      button(away_ms ? "Mark as back" : "Mark as away", () =>
        act(`residents/${id}/change`, { away: !away_ms }),
      ),
      button("Discharge…", () => openDischarge(resident)),
    ),
  );
}
