// Every node is built here. Children that are strings become text nodes, so
// nothing from a cluster is ever parsed as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const number = (n) => n.toLocaleString("en-US");

export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const quiet = (...children) => html("span", { class: "quiet" }, children);

export const href = (place) => `#${new URLSearchParams(place)}`;

export const link = (place, text) => html("a", { href: href(place) }, text);

// A heading that begins with "#" marks a column of numbers.
export function table(headings, rows, otherwise) {
  if (rows.length === 0) return html("p", { class: "quiet" }, otherwise);
  const align = (i) => (headings[i].startsWith("#") ? { class: "number" } : {});
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, headings.map((text, i) => html("th", align(i), text.replace("#", ""))))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map((cell, i) => html("td", align(i), cell)))))));
}
