// What every page uses. Text only ever enters the document as text nodes.

import { holdCardsUnder } from "./taps.js";

export const $ = (selector, within = document) => within.querySelector(selector);
export const session = {};

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// Changes only what differs, so that a button is not replaced under a finger.
export function draw(parent, ...children) {
  const wanted = children.flat().filter(Boolean);
  wanted.forEach((fresh, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(fresh);
    else if (fresh.nodeType !== Node.ELEMENT_NODE || !old.cloneNode().isEqualNode(fresh.cloneNode())) old.replaceWith(fresh);
    else {
      old.onclick = fresh.onclick;
      if (!old.isEqualNode(fresh)) draw(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export function table(headings, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  return make("div", { className: "scroll" }, make("table", {}, row("th", headings), rows.map((cells) => row("td", cells))));
}

export function duration(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)} h ${two((seconds % 3600) / 60)}`;
  return `${Math.floor(seconds / 60)}:${two(seconds % 60)}`;
}

export async function ask(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF": session.csrf ?? "" };
  const post = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(8000), ...post });
  const answer = await response.json();
  if (response.ok) return answer;
  const message = typeof answer.detail === "string" ? answer.detail : "The bridge refused that.";
  throw Object.assign(new Error(message), { status: response.status, alarm: answer.alarm });
}

export const failureWords = (error) => (error.status ? error.message : "That did not reach the bridge. Try again.");

let toastTimer;

export function toast(text) {
  const message = $("#toast");
  holdCardsUnder(message); // a shorter one may uncover some
  message.textContent = text;
  message.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    holdCardsUnder(message);
    message.hidden = true;
  }, 6000);
}

// The bridge's answer, or false. A failure is always shown, and so is an answer in words.
export async function act(path, body = {}) {
  try {
    const answer = await ask(path, body);
    if (typeof answer === "string") toast(answer);
    return answer ?? true;
  } catch (error) {
    toast(failureWords(error));
    return false;
  }
}

// Shows on a form's button that `save` is under way, and keeps the form from being sent twice.
export async function whileSaving(button, save) {
  const words = button.textContent;
  button.textContent = "Saving…";
  button.disabled = true;
  try {
    return await save();
  } finally {
    button.textContent = words;
    button.disabled = false;
  }
}

// A sheet is a form that lies over part of the page. It is not modal, so the alarms can still be answered.
export function openSheet(sheet) {
  document.querySelectorAll("dialog[open]").forEach(closeSheet);
  sheet.show();
  sheet.scrollTop = 0;
  sheet.onkeydown = (event) => event.key === "Escape" && closeSheet(sheet);
}

export function closeSheet(sheet) {
  holdCardsUnder(sheet);
  sheet.close();
}
