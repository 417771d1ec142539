// Draws a partition as a row of cells, one for each offset.

import { counted, href, html, link, number, quiet, svg } from "./dom.js";

const step = 14; // from one cell to the next
const left = 2;
const top = 19;
const height = 22;
const rowHeight = 16;
const letterWidth = 6.6;
const maxGroups = 6;

const meanings = {
  committed: "committed",
  aborted: "aborted",
  open: "in an open transaction",
  plain: "outside any transaction",
  unknown: "outcome too far ahead to look up",
  compacted: "removed by compaction",
  unread: "not read, as the records before it are large",
};

function meaning({ outcome, marker }) {
  if (marker) return outcome === "committed" ? "commit marker" : "abort marker";
  return meanings[outcome];
}

// Shapes differ as well as colours.
function shape({ outcome, marker }, x, y, h) {
  const w = step - 2;
  if (marker) return svg("path", { class: `marker ${outcome}`, d: `M${x + w / 2} ${y + h / 2 - 7}l6 7l-6 7l-6 -7z` });
  return [
    svg("rect", { class: `cell ${outcome}`, x: x + 0.5, y: y + 0.5, width: w - 1, height: h - 1, rx: 2 }),
    outcome === "aborted" && svg("path", { class: "cross", d: `M${x + 3} ${y + h / 2 - 3}l6 6m0 -6l-6 6` }),
  ];
}

export function legend() {
  const entry = (cell, text) => html("span", {}, svg("svg", { width: step, height: 14, "aria-hidden": true }, shape(cell, 0, 0, 14)), text);
  return html("div", { class: "legend" },
    ["committed", "aborted", "open", "plain"].map((outcome) => entry({ outcome }, outcome)),
    ["committed", "aborted"].map((outcome) => entry({ outcome, marker: true }, meaning({ outcome, marker: true }))),
    html("span", { class: "reader" }, "▲ group"));
}

// Returns where each offset's left edge lies. One that is not shown goes to the
// strip's left end, or the middle of its gap.
function scale(stretches, gap) {
  return (offset) => {
    let slot = 0;
    for (const [i, { from, cells }] of stretches.entries()) {
      if (offset < from) return left + step * (i === 0 ? 0 : slot - gap / 2);
      if (offset <= from + cells.length) return left + step * (slot + offset - from);
      slot += cells.length + gap;
    }
    return left + step * (slot - gap);
  };
}

function flags(strip, x) {
  const line = (kind, at) => svg("path", { class: `flag ${kind}`, d: `M${at - 1} 4V${top + height + 3}` });
  const text = (kind, at, anchor, words) => svg("text", { class: kind, x: at, y: 13, "text-anchor": anchor }, words);
  const [stable, end] = [x(strip.stable), x(strip.end)];
  const high = `high watermark ${number(strip.end)}`;
  if (strip.stable === strip.end) return [line("end", end), text("end", end + 4, "start", high)];
  const words = `last stable offset ${number(strip.stable)}`;
  const width = words.length * letterWidth + 8;
  const drawn = [
    svg("rect", { class: "held", x: stable - 1, y: top - 3, width: end - stable, height: height + 6 }),
    line("stable", stable),
    line("end", end),
  ];
  if (end - stable > width) return [drawn, text("stable", stable + 4, "start", words), text("end", end + 4, "start", high)];
  if (stable > width) return [drawn, text("stable", stable - 6, "end", words), text("end", end + 4, "start", high)];
  return [drawn, text("stable", end + 4, "start", words), text("end", end + 4 + width, "start", high)];
}

// Returns the groups' pins, each label in the first row that has room for it.
function pins(strip, x) {
  const groups = (strip.groups ?? []).toSorted((a, b) => a.offset - b.offset);
  const rowEnds = [];
  const drawn = groups.map(({ name, offset }, i) => {
    const at = x(offset) - 1;
    const lag = Math.max(0, strip.end - offset);
    const pin = svg("path", { class: "reader", d: `M${at} ${top + height + 4}l4.5 8h-9z` });
    const title = svg("title", {}, `${name} is at offset ${number(offset)}`);
    if (i >= maxGroups) return svg("g", { class: "group" }, title, pin);
    const short = name.length > 24 ? `${name.slice(0, 23)}…` : name;
    const words = (offset < strip.stretches[0].from ? "← " : "") + short + (lag > 0 ? ` · lag ${number(lag)}` : "");
    const end = at + 8 + words.length * letterWidth;
    // The first row is the pins' own.
    const blocked = groups.slice(i + 1).some((other) => x(other.offset) > at + 1 && x(other.offset) < end + 6);
    let row = blocked ? 1 : 0;
    while (rowEnds[row] > at) row++;
    rowEnds[row] = end;
    const y = top + height + 13 + row * rowHeight;
    return svg("g", { class: "group" }, title, pin,
      row > 0 && svg("path", { class: "leader", d: `M${at} ${top + height + 12}V${y - 4}h5` }),
      svg("text", { class: "reader", x: at + 8, y }, words));
  });
  return { drawn, rows: rowEnds.length };
}

export function drawStrip(strip, page) {
  const { topic, partition, stretches } = strip;
  const x = scale(stretches, page.gap);
  const cells = stretches.map(({ from, cells }) => cells.map((cell, i) => {
    const producer = cell.producer_id !== "-1" ? `, producer ${cell.producer_id}` : "";
    return svg("a", { href: href({ topic, partition, from: from + i }), tabindex: -1 },
      svg("title", {}, `offset ${from + i}: ${meaning(cell)}${producer}`),
      shape(cell, x(from + i), top, height));
  }));
  let gap = null;
  if (stretches.length > 1) {
    const skippedFrom = stretches[0].from + stretches[0].cells.length;
    gap = svg("text", { class: "gap", x: x(skippedFrom) + (page.gap * step) / 2, y: top + 15, "text-anchor": "middle" },
      `${number(stretches[1].from - skippedFrom)} more`);
  }
  const groups = pins(strip, x);
  const width = left + page.cells * step + 215;
  const held = strip.end - strip.stable;
  return html("div", { class: "strip", "data-partition": `${topic}-${partition}` },
    html("div", { class: "name" },
      link({ topic, partition }, `${topic}-${partition}`),
      held > 0 ? html("span", { class: "warning" }, `${number(held)} held back`) : quiet(counted(strip.end - strip.start, "offset"))),
    svg("svg", {
      viewBox: `-4 0 ${width} ${top + height + 6 + groups.rows * rowHeight}`,
      role: "img",
      "aria-label": `Offsets ${strip.start} to ${strip.end}, stable up to ${strip.stable}`,
    }, flags(strip, x), cells, gap, groups.drawn));
}
