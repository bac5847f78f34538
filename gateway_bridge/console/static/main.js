// Signs in, keeps the feed alive, and decides what the whole screen shows and sounds.
import { drawAlarms, drawExtras, where } from "./alarms.js";
import { drawLearning } from "./learning.js";
import { $, act, ask, duration, session } from "./page.js";
import { drawPatients } from "./patients.js";
import { isBlocked, sound } from "./sound.js";
import { drawSurvey } from "./survey.js";
import { drawWard } from "./ward.js";

const STALE_S = 5;
const PAGES = { alarms: () => ask("ward").then(drawExtras), ward: drawWard, patients: drawPatients, survey: drawSurvey, learning: drawLearning };

let alarms = [], feed = null, heardAt = null, watching = false;
const clocks = () => [performance.now(), Date.now()];
// Two clocks, because one stops while a phone sleeps and the other can be set back.
const secondsSince = (then) => Math.max(...clocks().map((now, place) => now - then[place])) / 1000;
const loadedAt = clocks();
const page = () => Object.keys(PAGES).find((name) => location.hash === `#${name}`) ?? "alarms";

function show() {
  const silence = secondsSince(heardAt ?? loadedAt);
  const stale = silence > STALE_S && (watching || $("#sign-in").hidden);
  const emergencies = alarms.filter((alarm) => alarm.kind !== "fault");
  const waiting = alarms.find((alarm) => alarm.state !== "acknowledged");
  drawAlarms(alarms, silence, stale || !heardAt);
  document.body.classList.toggle("stale", stale);
  $("#stale").hidden = !stale;
  $("#stale-why").textContent = `No news for ${duration(silence)}. New alarms will not appear here.`;
  $("#muted").hidden = !session.name || !isBlocked();
  $("#calling").hidden = !emergencies.length || page() === "alarms";
  $("#calling").textContent = `▲ Help needed: ${[...new Set(emergencies.map(where))].join(", ")}`;
  document.title = stale ? "⚠ NOT CONNECTED" : emergencies.length ? `▲ ${where(emergencies[0])}` : "MIBES";
  sound(waiting && waiting.kind !== "fault" ? "emergency" : stale ? "stale" : waiting && "fault");
}

function navigate() {
  for (const name of Object.keys(PAGES)) {
    $(`#page-${name}`).hidden = !session.name || name !== page();
    $(`nav a[href="#${name}"]`).ariaCurrent = name === page() ? "page" : null;
  }
  refresh();
  show();
}

function refresh() {
  if (session.name) PAGES[page()]().catch(() => {}); // the feed's own warning covers a bridge that is away
}

async function connect() {
  try {
    Object.assign(session, await ask("me"));
  } catch (error) {
    if (error.status !== 401) return;
    session.name = null;
  }
  $("#sign-in").hidden = Boolean(session.name);
  $("nav").hidden = $("#sign-out").hidden = !session.name;
  feed?.close();
  if (session.name) {
    $("#site").textContent = session.site;
    $("#simulated").hidden = !session.simulated;
    $("#person").textContent = session.name;
    for (const link of document.querySelectorAll("[data-admin]")) link.hidden = session.role !== "admin";
    $('nav a[href="#patients"]').hidden = !session.watched.includes("vitals");
    feed = new EventSource("api/events");
    feed.onmessage = (event) => {
      const known = new Set(alarms.map((alarm) => alarm.id));
      [alarms, heardAt, watching] = [JSON.parse(event.data), clocks(), true];
      if (page() === "alarms" && alarms.some(({ id, kind }) => kind !== "fault" && !known.has(id))) scrollTo(0, 0);
      show();
    };
    navigator.wakeLock?.request().catch(() => {});
  }
  navigate();
}

$("#sign-in").onsubmit = async (event) => {
  event.preventDefault();
  if (!(await act("login", Object.fromEntries(new FormData(event.target))))) return;
  event.target.reset();
  loadedAt.splice(0, 2, ...clocks());
  connect();
};
$("#sign-out").onclick = async () => (await act("logout")) && location.reload();
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || connect());
setInterval(show, 500);
setInterval(refresh, 2000);
// A connection that died silently raises no error, so silence itself starts a new one.
setInterval(() => $("#sign-in").hidden && secondsSince(heardAt ?? loadedAt) > 3 && connect(), 3000);
connect();
