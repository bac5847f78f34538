// Building and updating the page. Text only ever enters the document as text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function make(tag, { style, dataset, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  Object.assign(node.style, style);
  Object.assign(node.dataset, dataset);
  node.append(...present(children));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

// Changes only what differs, so that a button is not replaced under a finger.
export function draw(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((fresh, place) => {
    const old = parent.childNodes[place];
    if (!old) {
      parent.append(fresh);
    } else if (!old.cloneNode().isEqualNode(fresh.cloneNode())) {
      old.replaceWith(fresh);
    } else if (old instanceof Element) {
      old.onclick = fresh.onclick;
      old.onchange = fresh.onchange;
      draw(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// Each cell carries its heading, which a narrow screen shows beside it.
export function table(headings, rows, className = "") {
  const headingCell = (heading) => make("th", {}, heading);
  const cell = (contents, column) => make("td", { dataset: { heading: headings[column] } }, contents);
  const head = make("thead", {}, make("tr", {}, headings.map(headingCell)));
  const body = rows.map((cells) => make("tr", {}, cells.map(cell)));
  return make("div", { className: "scroll" }, make("table", { className }, head, make("tbody", {}, body)));
}

export const button = (words, onclick, properties = {}) =>
  make("button", { type: "button", onclick, ...properties }, words);
export const chip = (words, kind = "") => make("span", { className: `chip ${kind}` }, words);
export const quiet = (...words) => make("span", { className: "quiet" }, words);
export const note = (...words) => make("p", { className: "quiet" }, words);
export const row = (...children) => make("div", { className: "row" }, children);
export const panel = (title, ...children) =>
  make("section", { className: "panel" }, title && make("h2", {}, title), children);
