// Signs in, keeps the feed alive, and decides what the whole screen shows and sounds.
import { drawAlarms, forgetAlarms, scrollToUnanswered } from "./alarms.js";
import { isAwake, stayAwake } from "./awake.js";
import { isUnanswered, where } from "./card.js";
import { drawExtras } from "./extras.js";
import { Feed } from "./feed.js";
import { drawLearning } from "./learning.js";
import { $, act, ask, closeSheet, duration, failureWords, session, whileSaving } from "./page.js";
import { drawPatients } from "./patients.js";
import { isBlocked, sound } from "./sound.js";
import { drawSurvey } from "./survey.js";
import { holdWhatMoves } from "./taps.js";
import { drawWard } from "./ward.js";

const STALE_S = 5;
const RECONNECT_AFTER_S = 2.5;
const PAGES = { alarms: drawExtras, ward: drawWard, patients: drawPatients, survey: drawSurvey, learning: drawLearning };
const NO_NEWS = { alarms: [], closed: [], faultCount: 0, unansweredFaults: 0 };

// Two clocks, because one stops while a phone sleeps and the other can be set back.
const clocks = () => [performance.now(), Date.now()];
const secondsSince = (then) => Math.max(...clocks().map((now, place) => now - then[place])) / 1000;
const plural = (count, word) => `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;

let news = { ...NO_NEWS };
let listedAt = null; // when the list of alarms came, which is when its waits were right
let heardAt = clocks();
let wasSignedOut = false; // without having asked for it

const feed = new Feed(onEvent, () => session.name && connect());

function onEvent(name, body) {
  if (!session.name) {
    if (name === "beat" && secondsSince(heardAt) > RECONNECT_AFTER_S) connect(); // another tab has signed in
  } else if (name === "signed-out") {
    connect();
  } else if (name === "message") {
    news.alarms = body;
    listedAt = clocks();
  } else if (name === "closed") {
    news.closed = body;
  } else if (listedAt) {
    news.faultCount = body.faults;
    news.unansweredFaults = body.unanswered_faults;
    heardAt = clocks();
    show();
  }
}

const linkTo = (name) => $(`nav a[href="#${name}"]`);

// A page that this login may not use is the Alarms page.
function currentPage() {
  const name = location.hash.slice(1);
  return Object.hasOwn(PAGES, name) && !linkTo(name).hidden ? name : "alarms";
}

function show() {
  const silence = secondsSince(heardAt);
  const isStale = silence > STALE_S && $("#sign-in").hidden;
  const ageSeconds = listedAt ? secondsSince(listedAt) : 0;
  const calls = news.alarms.filter((alarm) => alarm.kind !== "fault");
  const waiting = calls.filter(isUnanswered);

  holdWhatMoves(() => {
    showWarnings(isStale, silence);
    showSummary(calls, waiting, ageSeconds, isStale);
    drawAlarms(news, ageSeconds);
  });

  if (isStale) document.title = "⚠ NOT CONNECTED";
  else if (calls.length) document.title = `▲ ${plural(calls.length, "call")}: ${where(waiting[0] ?? calls[0])}`;
  else document.title = wasSignedOut ? "⚠ SIGNED OUT" : "MIBES";

  if (waiting.length) sound("emergency");
  else if (isStale || wasSignedOut) sound("stale");
  else if (news.unansweredFaults) sound("fault");
}

function showWarnings(isStale, silence) {
  document.body.classList.toggle("stale", isStale);
  $("#stale").hidden = !isStale;
  $("#stale-why").textContent = `No news for ${duration(silence)}. New alarms will not appear here.`;
  $("#signed-out").hidden = !wasSignedOut;
  $("#muted").hidden = !session.name || !isBlocked();
  $("#may-sleep").hidden = !session.name || isAwake();
}

// The bar that is always in sight. It names the newest waiting call first.
function showSummary(calls, waiting, ageSeconds, isStale) {
  const faults = news.faultCount ? plural(news.faultCount, "fault") : "";
  $("#calling").hidden = !calls.length;
  $("#calm").hidden = Boolean(calls.length) || isStale || !listedAt;
  $("#calm .detail").textContent = faults ? `▲ ${faults} with the equipment` : "No faults";
  if (!calls.length) return;

  const longest = Math.max(...calls.map((call) => call.elapsed_s)) + ageSeconds;
  const named = waiting.length ? waiting : calls;
  const newestFirst = [...named].sort((a, b) => (b.unanswered_ms ?? b.raised_ms) - (a.unanswered_ms ?? a.raised_ms));
  const lead = waiting.length ? `${waiting.length} unanswered` : "All answered";
  $("#calling").classList.toggle("answered", !waiting.length);
  $("#calling .count").textContent = `▲ ${plural(calls.length, "call")} · longest ${duration(longest)}`;
  $("#calling .faults").textContent = faults;
  $("#calling .detail").textContent = `${lead}: ${[...new Set(newestFirst.map(where))].join(", ")}`;
  $("#calling").ariaLabel = `Help needed: ${plural(calls.length, "call")}, ${$("#calling .detail").textContent}`;
}

function navigate() {
  holdWhatMoves(() => {
    for (const name of Object.keys(PAGES)) {
      $(`#page-${name}`).hidden = !session.name || name !== currentPage();
      linkTo(name).ariaCurrent = name === currentPage() ? "page" : null;
    }
  });
  refresh();
  show();
}

function refresh() {
  // The feed's own warning covers a bridge that is away.
  if (session.name && !document.hidden) PAGES[currentPage()]().catch(() => {});
}

let isConnecting = false;

async function connect() {
  if (isConnecting) return;
  isConnecting = true;
  feed.disconnect();
  try {
    onSignedIn(await ask("me"));
  } catch (error) {
    // 409 says that the logins are damaged, and how to mend them.
    if (error.status === 401 || error.status === 409) onSignedOut(error.status === 409 ? error.message : "");
  }
  isConnecting = false;
  navigate();
}

function onSignedIn(login) {
  if (!session.name) heardAt = clocks();
  Object.assign(session, login);
  wasSignedOut = false;
  showSignIn(false);
  $("#site").textContent = session.site;
  $("#simulated").hidden = !session.simulated;
  $("#person").textContent = session.name;
  for (const link of document.querySelectorAll("[data-admin]")) link.hidden = session.role !== "admin";
  linkTo("patients").hidden = !session.watched.includes("vitals");
  feed.connect();
  stayAwake();
}

function onSignedOut(reason) {
  wasSignedOut ||= Boolean(session.name);
  session.name = null;
  news = { ...NO_NEWS };
  listedAt = null;
  heardAt = clocks();
  forgetAlarms();
  document.querySelectorAll("dialog[open]").forEach(closeSheet);
  showSignIn(true);
  showSignInError(reason);
}

function showSignIn(isShown) {
  $("#sign-in").hidden = !isShown;
  $("nav").hidden = isShown;
  $("#sign-out").hidden = isShown;
}

function showSignInError(words) {
  $("#sign-in .notice").textContent = words;
  $("#sign-in .notice").hidden = !words;
}

// A connection that died silently raises no error, so silence itself starts a new one.
function reconnectIfSilent() {
  if ($("#sign-in").hidden && secondsSince(heardAt) > RECONNECT_AFTER_S) connect();
  setTimeout(reconnectIfSilent, 1500 + 1000 * Math.random()); // uneven, so that tabs do not all try at once
}

$("#sign-in").oninput = () => showSignInError("");
$("#sign-in").onsubmit = async (event) => {
  event.preventDefault();
  const form = event.target;
  try {
    await whileSaving($(".primary", form), () => ask("login", Object.fromEntries(new FormData(form))));
  } catch (error) {
    showSignInError(failureWords(error));
    return;
  }
  form.reset();
  showSignInError("");
  connect();
};
$("#sign-out").onclick = async () => (await act("logout")) && location.reload();
$("#calling").onclick = () => setTimeout(() => holdWhatMoves(scrollToUnanswered));
addEventListener("hashchange", navigate);
// A tab that was asleep may have missed a list, and a new connection begins with a whole one.
for (const waking of ["visibilitychange", "resume"]) {
  document.addEventListener(waking, (event) => (event.type === "resume" || !document.hidden) && connect());
}
setInterval(show, 500);
setInterval(refresh, 2000);
reconnectIfSilent();
connect();
