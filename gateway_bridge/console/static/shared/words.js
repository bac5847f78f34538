// Times and counts, as people read them. Times are the browser's local ones.

export const plural = (count, word) => `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;
export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

// So that Bedroom 2 comes before Bedroom 10.
export const alphabetical = new Intl.Collator([], { numeric: true }).compare;
export const byName = (a, b) => alphabetical(a.name, b.name);

const twoDigits = (number) => String(Math.floor(number)).padStart(2, "0");

// As on a stopwatch.
export function duration(seconds) {
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)} h ${twoDigits((seconds % 3600) / 60)}`;
  return `${Math.floor(seconds / 60)}:${twoDigits(seconds % 60)}`;
}

// With its units, for wherever it could be taken for a time of day.
export function length(exactSeconds) {
  const seconds = Math.round(exactSeconds);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  if (hours) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  if (minutes) return minutes < 10 && seconds % 60 ? `${minutes} min ${seconds % 60} s` : `${minutes} min`;
  return `${seconds} s`;
}

const CLOCK = { hour: "2-digit", minute: "2-digit" };
const DAY = { weekday: "short", day: "numeric", month: "short" };

export const clock = new Intl.DateTimeFormat([], CLOCK).format;
export const day = new Intl.DateTimeFormat([], DAY).format;
export const dayAndClock = new Intl.DateTimeFormat([], { ...DAY, ...CLOCK }).format;

// As a `datetime-local` field has it. The first ten characters are the date.
export const forField = (time) =>
  new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

// The start of the local day that is `daysLater` after this time's.
export function midnight(time, daysLater = 0) {
  const date = new Date(time);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + daysLater);
}
