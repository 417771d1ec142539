// Each view turns the server's data into the children of one section.

import { counted, html, link, number, quiet, table } from "./dom.js";
import { drawStrip, legend } from "./strip.js";

const heading = (text, ...extras) => html("div", { class: "heading" }, html("h2", {}, text), extras);
const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);
const warnAboveZero = (n) => (n > 0 ? html("span", { class: "warning" }, number(n)) : quiet("0"));
const commas = (nodes) => nodes.flatMap((node, i) => (i > 0 ? [", ", node] : [node]));

function duration(seconds) {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function strips(page, place) {
  const first = Number(place.first ?? 0);
  return [
    heading("Partitions", legend()),
    page.strips?.map((strip) => drawStrip(strip, page)) ??
      html("p", { class: "quiet" }, "Nothing here yet. Make a topic with: semel topic create NAME"),
    page.total > page.size && html("nav", {},
      quiet(`${first + 1} to ${Math.min(first + page.size, page.total)} of ${number(page.total)}`),
      first > 0 && link({ ...place, first: Math.max(0, first - page.size) }, "Previous"),
      first + page.size < page.total && link({ ...place, first: first + page.size }, "Next")),
  ];
}

function bytes(excerpt) {
  if (excerpt === null) return quiet("null");
  const notes = [excerpt.hex && "hex", (excerpt.cut || excerpt.bytes === 0) && counted(excerpt.bytes, "byte")].filter(Boolean);
  return [html("code", {}, excerpt.text), excerpt.cut && "…", notes.length > 0 && quiet(` (${notes.join(", ")})`)];
}

export function records(page, place) {
  const list = page.records ?? [];
  const { from, ...newest } = place;
  const first = list[0]?.offset ?? page.next;
  const row = (r) => [
    number(r.offset),
    html("time", {}, r.timestamp),
    r.marker ? badge(`marker ${r.outcome}`, r.outcome === "committed" ? "commit marker" : "abort marker") : badge(r.outcome, r.outcome),
    r.producer_id !== "-1" ? `${r.producer_id} / ${r.epoch}` : quiet("none"),
    r.marker ? null : bytes(r.key),
    r.marker ? null : [
      bytes(r.value),
      (r.headers ?? []).map(([key, value]) => html("div", { class: "header" }, bytes(key), ": ", bytes(value))),
      r.more_headers > 0 && quiet(`and ${counted(r.more_headers, "more header")}`),
    ],
  ];
  return [
    heading(`Records of partition ${place.partition ?? 0}`, html("nav", {},
      first > page.start && [link({ ...place, from: page.start }, "Oldest"), link({ ...place, from: Math.max(page.start, first - page.size) }, "Older")],
      page.next < page.end && link({ ...place, from: page.next }, "Newer"),
      from !== undefined && link(newest, "Newest"))),
    table(["#Offset", "Time (UTC)", "Outcome", "Producer / epoch", "Key", "Value and headers"], list.map(row), "No records."),
  ];
}

export function findings(report) {
  if (report === undefined) return [heading("Doctor"), html("p", { class: "quiet" }, "Examining the cluster…")];
  return [
    heading("Doctor"),
    report.findings.length === 0 && html("p", { class: "quiet" }, "No findings."),
    report.findings.map((f) => html("article", { class: f.kind },
      html("h3", {}, f.summary),
      html("ul", {}, f.evidence.map((line) => html("li", {}, line))),
      html("p", {}, html("b", {}, "Remedy: "), f.remedy))),
    report.notes.map((note) => html("p", { class: "quiet" }, note)),
  ];
}

export function transactions(list) {
  const where = ({ topic, partition, first_offset: from }) =>
    from < 0 ? quiet(`${topic}-${partition}`) : link({ topic, partition, from }, `${topic}-${partition} from ${number(from)}`);
  const row = (t) => [
    t.transactional_id || quiet("unknown"),
    badge(t.state === "Hanging" ? "aborted" : "open", t.state),
    `${t.producer_id} / ${t.epoch}`,
    duration(t.age_seconds),
    t.timeout_ms ? duration(Math.ceil(t.timeout_ms / 1000)) : quiet("never"),
    [commas(t.partitions.slice(0, 6).map(where)), t.partitions.length > 6 && ` and ${t.partitions.length - 6} more`],
  ];
  return [
    heading("Open transactions"),
    table(["Transactional id", "State", "Producer / epoch", "#Open for", "#Timeout", "Partitions"], list.map(row), "None."),
  ];
}

export function groups(list) {
  const row = (g) => [
    g.name, g.state, number(g.members), commas((g.topics ?? []).map((topic) => link({ topic }, topic))), number(g.lag), warnAboveZero(g.held_back),
  ];
  return [heading("Groups"), table(["Group", "State", "#Members", "Topics", "#Lag", "#Held back"], list.map(row), "None.")];
}

export function topics(list) {
  const row = (t) => [
    [link({ topic: t.name }, t.name), t.internal && quiet(" internal")], number(t.partitions), number(t.offsets), warnAboveZero(t.held_back),
  ];
  return [
    heading("Topics"),
    table(["Topic", "#Partitions", "#Offsets", "#Held back"], list.toSorted((a, b) => a.internal - b.internal).map(row), "None."),
  ];
}
