// A short message at the foot of the screen.
import { $ } from "./dom.js";
import { holdCardsUnder } from "./taps.js";

const SHOWN_MS = 6000;

let timer;

export function toast(text) {
  const message = $("#toast");
  holdCardsUnder(message); // a shorter one may uncover some
  message.textContent = text;
  message.hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => {
    holdCardsUnder(message);
    message.hidden = true;
  }, SHOWN_MS);
}
