// Signs in, keeps the feed alive, and decides what the whole screen shows and sounds.
import { stayAwake } from "./alarms/awake.js";
import { announce, showSummary, showWarnings } from "./alarms/banner.js";
import { showDuty } from "./alarms/duty.js";
import { Feed } from "./alarms/feed.js";
import { drawAlarms, drawOthers, forgetAlarms, ownAlarms, scrollToUnanswered } from "./alarms/list.js";
import { navigate } from "./pages.js";
import { act, ask, session } from "./shared/api.js";
import { $ } from "./shared/dom.js";
import { closeSheets, whileSaving } from "./shared/sheets.js";
import { holdWhatMoves } from "./shared/taps.js";

const STALE_S = 5;
const RECONNECT_AFTER_S = 2.5;
const NO_NEWS = { alarms: [], closed: [], elsewhere: [], faultCount: 0, unansweredFaults: 0 };

// Two clocks, because one stops while a phone sleeps and the other can be set back.
const clocks = () => [performance.now(), Date.now()];
const secondsSince = (then) => Math.max(...clocks().map((now, place) => now - then[place])) / 1000;

let news = { ...NO_NEWS };
let latestList = null; // it waits for the beat that follows it, which says whose floors its calls are on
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
    latestList = { alarms: body, cameAt: clocks() };
  } else if (name === "closed") {
    news.closed = body;
  } else if (latestList) {
    onBeat(body);
  }
}

function onBeat(beat) {
  news.alarms = latestList.alarms;
  news.elsewhere = beat.elsewhere;
  news.faultCount = beat.faults;
  news.unansweredFaults = beat.unanswered_faults;
  listedAt = latestList.cameAt;
  heardAt = clocks();
  showDuty(beat.floors);
  show();
}

function show() {
  const silenceSeconds = secondsSince(heardAt);
  const isStale = silenceSeconds > STALE_S && $("#sign-in").hidden;
  const ageSeconds = listedAt ? secondsSince(listedAt) : 0;
  const alarms = ownAlarms(news);
  const calls = alarms.filter((alarm) => alarm.kind !== "fault" && !alarm.quiet);
  const noteCount = alarms.filter((alarm) => alarm.quiet).length;
  const othersCount = news.alarms.length - alarms.length;
  const isCurrent = Boolean(listedAt) && !isStale;

  holdWhatMoves(() => {
    showWarnings({ isStale, silenceSeconds, wasSignedOut });
    showSummary(calls, { faultCount: news.faultCount, noteCount, othersCount, ageSeconds, isCurrent });
    drawAlarms({ ...news, alarms }, ageSeconds);
    drawOthers(othersCount);
  });
  announce(calls, { isStale, wasSignedOut, unansweredFaults: news.unansweredFaults });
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
  show();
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
  $('nav a[href="#patients"]').hidden = !session.watched.includes("vitals");
  feed.connect();
  stayAwake();
}

function onSignedOut(reason) {
  wasSignedOut ||= Boolean(session.name);
  session.name = null;
  news = { ...NO_NEWS };
  latestList = null;
  listedAt = null;
  heardAt = clocks();
  forgetAlarms();
  closeSheets();
  showSignIn(true);
  showSignInError(reason);
}

function showSignIn(isShown) {
  $("#sign-in").hidden = !isShown;
  $("nav").hidden = isShown;
  $("#sign-out").hidden = isShown;
  $("#duty").hidden = isShown;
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
    showSignInError(error.message);
    return;
  }
  form.reset();
  showSignInError("");
  connect();
};
$("#sign-out").onclick = async () => (await act("logout")) && location.reload();
$("#calling").onclick = () => setTimeout(() => holdWhatMoves(scrollToUnanswered));
// A tab that was asleep may have missed a list, and a new connection begins with a whole one.
for (const waking of ["visibilitychange", "resume"]) {
  document.addEventListener(waking, (event) => (event.type === "resume" || !document.hidden) && connect());
}
setInterval(show, 500);
reconnectIfSilent();
connect();
