// Keeps the screen on, because a phone that has locked makes no sound.

let lock = null;
let isAsking = false;

export const isAwake = () => lock !== null && !lock.released;

export async function stayAwake() {
  if (isAwake() || isAsking || document.hidden) return;
  isAsking = true;
  try {
    lock = await navigator.wakeLock.request("screen");
  } catch {
    lock = null; // the page shows that the screen may sleep
  }
  isAsking = false;
}

// Safari grants the lock only during a gesture, and every browser drops it when the page is hidden.
for (const gesture of ["click", "keydown"]) addEventListener(gesture, stayAwake, { capture: true });
document.addEventListener("visibilitychange", stayAwake);
