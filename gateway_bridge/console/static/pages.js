// Which page is showing, and when it is drawn. The address is `#name`, or `#name/detail`.
import { drawLearning } from "./admin/learning.js";
import { drawSetup } from "./admin/setup.js";
import { drawSurvey } from "./admin/survey.js";
import { drawExtras } from "./alarms/extras.js";
import { drawHistory } from "./history/history.js";
import { drawReport } from "./history/report.js";
import { session } from "./shared/api.js";
import { $ } from "./shared/dom.js";
import { holdWhatMoves } from "./shared/taps.js";
import { drawPatients } from "./ward/patients.js";
import { drawPendants } from "./ward/pendants.js";
import { drawResident } from "./ward/resident.js";
import { drawWard } from "./ward/ward.js";

// `under` is the link that stands for a page that has none of its own.
const PAGES = {
  alarms: { draw: drawExtras, everySeconds: 2 },
  ward: { draw: drawWard, everySeconds: 2 },
  resident: { draw: drawResident, everySeconds: Infinity, under: "ward" }, // each look is logged
  pendants: { draw: drawPendants, everySeconds: 1, under: "ward" },
  history: { draw: drawHistory, everySeconds: 5 },
  report: { draw: drawReport, everySeconds: 60, under: "history" },
  patients: { draw: drawPatients, everySeconds: 2 },
  survey: { draw: drawSurvey, everySeconds: 1 },
  learning: { draw: drawLearning, everySeconds: 2 },
  setup: { draw: drawSetup, everySeconds: 2 },
};

const linkTo = (name) => $(`nav a[href="#${PAGES[name].under ?? name}"]`);

let showing = null; // the address, or null while nobody is signed in
let drawnAt = 0;

// A page that this login may not use is the Alarms page.
function currentPage() {
  const [name, detail] = location.hash.slice(1).split("/");
  return Object.hasOwn(PAGES, name) && !linkTo(name).hidden ? { name, detail } : { name: "alarms" };
}

export function navigate() {
  const { name } = currentPage();
  const address = session.name ? `${name}${location.hash}` : null;
  if (address === showing) return;
  showing = address;
  holdWhatMoves(() => {
    $("#trouble").hidden = true;
    $("#page-resident").replaceChildren();
    for (const other of Object.keys(PAGES)) $(`#page-${other}`).hidden = !session.name || other !== name;
    for (const link of $("nav").children) link.ariaCurrent = link === linkTo(name) ? "page" : null;
    scrollTo(0, 0);
  });
  drawPage();
}

async function drawPage() {
  if (!session.name) return;
  const { name, detail } = currentPage();
  drawnAt = performance.now();
  try {
    await PAGES[name].draw(detail);
    $("#trouble").hidden = true;
  } catch (error) {
    // The feed's own warnings cover the alarms, and nothing may push their cards down.
    $("#trouble").hidden = name === "alarms" || name !== currentPage().name || !session.name;
    $("#trouble").textContent = `This page is not up to date. ${error.message}`;
    if (!Object.hasOwn(error, "status")) throw error; // it did not come from a request
  }
}

function drawIfDue() {
  const { everySeconds } = PAGES[currentPage().name];
  if (!document.hidden && performance.now() - drawnAt >= 1000 * everySeconds) drawPage();
}

addEventListener("hashchange", navigate);
addEventListener("redraw", drawPage);
setInterval(drawIfDue, 200);
