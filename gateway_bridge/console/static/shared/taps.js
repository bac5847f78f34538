// Makes a tap act on what it was aimed at, or on nothing.
//
// A finger that is already on its way cannot follow a change. So whatever has just appeared, moved or changed
// is held for a moment, and its buttons ignore taps.

const HOLD_MS = 800;

const heldUntil = new WeakMap();
const lastPagePlace = new WeakMap();
let pressed = null; // the button that the pointer went down on, if it could be used then
let touchedAt = -Infinity;

export const secondsUntouched = () => (performance.now() - touchedAt) / 1000;

function showHold(element) {
  const isHeld = performance.now() < (heldUntil.get(element) ?? 0);
  for (const button of element.querySelectorAll("button")) {
    button.ariaDisabled = isHeld || "inert" in button.dataset ? "true" : null;
  }
}

export function hold(element) {
  if (element.contains(pressed)) pressed = null;
  heldUntil.set(element, performance.now() + HOLD_MS);
  showHold(element);
  setTimeout(() => showHold(element), HOLD_MS + 5);
}

const cards = () => [...document.querySelectorAll(".alarm, .steady")];

function placeOf(card, scrolledBy = 0) {
  const { left, top } = card.getBoundingClientRect();
  return `${Math.round(left)},${Math.round(top + scrolledBy)}`;
}

// Runs `change`, and holds every card that it moves on the screen, or that has moved in the page since last time.
export function holdWhatMoves(change) {
  const before = new Map(cards().map((card) => [card, placeOf(card)]));
  change();
  const moved = cards().filter((card) => {
    const pagePlace = placeOf(card, scrollY);
    const hasMoved = before.get(card) !== placeOf(card) || lastPagePlace.get(card) !== pagePlace;
    lastPagePlace.set(card, pagePlace);
    return hasMoved;
  });
  moved.forEach(hold);
}

// For a message or a form that is about to go, and uncover some cards.
export function holdCardsUnder(cover) {
  const { top, bottom } = cover.getBoundingClientRect();
  for (const card of cards()) {
    const place = card.getBoundingClientRect();
    if (place.bottom > top && place.top < bottom) hold(card);
  }
}

function noteActivity() {
  touchedAt = performance.now();
}

function onPointerDown(event) {
  noteActivity();
  const button = event.target.closest("button");
  pressed = button?.ariaDisabled ? null : button;
}

function onClick(event) {
  const button = event.target.closest(":is(.alarm, .steady, dialog) button");
  const isByPointer = event.detail > 0;
  if (button && (button.ariaDisabled || (isByPointer && button !== pressed))) {
    event.preventDefault();
    event.stopPropagation();
  }
}

addEventListener("pointerdown", onPointerDown, { capture: true });
addEventListener("click", onClick, { capture: true });
for (const activity of ["pointermove", "keydown", "wheel"]) {
  addEventListener(activity, noteActivity, { passive: true });
}
