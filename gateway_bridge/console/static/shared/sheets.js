// A sheet is a form that lies over part of the page. It is not modal, so the alarms can still be answered.
import { redraw } from "./api.js";
import { $, button, make, row } from "./dom.js";
import { holdCardsUnder } from "./taps.js";
import { toast } from "./toast.js";

export function openSheet(sheet) {
  closeSheets();
  sheet.show();
  sheet.scrollTop = 0;
  sheet.onkeydown = (event) => event.key === "Escape" && closeSheet(sheet);
}

export function closeSheet(sheet) {
  holdCardsUnder(sheet);
  sheet.close();
}

export function closeSheets() {
  document.querySelectorAll("dialog[open]").forEach(closeSheet);
  $("#sheet").replaceChildren(); // it may have held a password
}

// Shows on a form's button that `save` is under way, and keeps the form from being sent twice.
export async function whileSaving(submitButton, save) {
  const words = submitButton.textContent;
  submitButton.textContent = "Saving…";
  submitButton.disabled = true;
  try {
    return await save();
  } finally {
    submitButton.textContent = words;
    submitButton.disabled = false;
  }
}

export const field = (words, name, properties = {}) =>
  make("label", {}, words, make("input", { name, autocomplete: "off", ...properties }));

export const tick = (words, name, checked, value = "on") =>
  make("label", { className: "tick" }, make("input", { type: "checkbox", name, checked, value }), words);

// `choices` are pairs of a value and its words.
export function choice(words, name, choices, chosen = "", properties = {}) {
  const options = choices.map(([value, text]) => new Option(text, value, false, value === chosen));
  return make("label", {}, words, make("select", { name, ariaLabel: words, ...properties }, options));
}

// `save` gets the form's data. If it fails, the form stays open with the reason, and keeps what was typed.
export function openForm({ title, fields, submitWords, save }) {
  const notice = make("p", { className: "notice", role: "alert", hidden: true });
  const submitButton = make("button", { className: "primary" }, submitWords);
  const finish = make(
    "div",
    { className: "finish" },
    notice,
    row(submitButton, button("Cancel", closeSheets)),
  );
  const form = make("form", {}, make("h2", {}, title), fields, finish);
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const answer = await whileSaving(submitButton, () => save(new FormData(form)));
      if (form.isConnected) closeSheets();
      if (typeof answer === "string") toast(answer);
      redraw();
    } catch (error) {
      notice.textContent = error.message;
      notice.hidden = false;
      if (!form.isConnected) toast(notice.textContent);
    }
  };
  show(form);
}

export function openMessage(title, ...contents) {
  const finish = make(
    "div",
    { className: "finish" },
    row(button("Done", closeSheets, { className: "primary" })),
  );
  show(make("div", {}, make("h2", {}, title), contents, finish));
}

function show(contents) {
  openSheet($("#sheet"));
  $("#sheet").append(contents);
  $("input, select, button", contents).focus({ preventScroll: true });
}
