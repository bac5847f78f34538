// The stretch of time that a page covers: one of a few usual ones, or any two dates.
import { redraw } from "../shared/api.js";
import { make } from "../shared/dom.js";
import { forField, midnight } from "../shared/words.js";

export const lastHours = (hours) => ({
  words: `Last ${hours} hours`,
  startMs: () => Date.now() - hours * 3_600_000,
});
export const lastDays = (days) => ({
  words: `Last ${days} days`,
  startMs: () => +midnight(Date.now(), 1 - days),
});

const dateOf = (timeMs) => forField(new Date(timeMs)).slice(0, 10);
const startOf = (dateField) => +new Date(`${dateField.value}T00:00`) || Date.now();

export class Period {
  #usual;
  #chooser = make("select", { ariaLabel: "Period" });
  #from = make("input", { type: "date", ariaLabel: "From" });
  #to = make("input", { type: "date", ariaLabel: "To" });

  constructor(holder, usual) {
    const dates = make("span", { className: "row", hidden: true }, this.#from, "to", this.#to);
    this.#usual = usual;
    this.#chooser.append(...usual.map(({ words }) => new Option(words)), new Option("Between dates"));
    this.#from.value = dateOf(usual[0].startMs());
    this.#to.value = dateOf(Date.now());
    holder.append(this.#chooser, dates);
    holder.onchange = () => {
      dates.hidden = this.#chooser.selectedIndex < usual.length;
      redraw();
    };
  }

  get bounds() {
    const chosen = this.#usual[this.#chooser.selectedIndex];
    if (chosen) return { start_ms: chosen.startMs() };
    const [first, last] = [this.#from, this.#to].map(startOf).sort((a, b) => a - b);
    return { start_ms: Math.max(+midnight(first), 0), end_ms: Math.max(+midnight(last, 1), 1) };
  }

  get query() {
    return new URLSearchParams({ ...this.bounds, zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  }
}
