// Polls the server and keeps the page in step. The place shown is in the URL's
// fragment: nothing for the whole cluster, or a topic, partition and offset.

import { counted, html } from "./dom.js";
import * as views from "./views.js";

const pollMillis = 1000;

const element = (id) => document.getElementById(id);
const drawn = new Map(); // what each section shows, as JSON
const problems = new Map();
let paused = false;
let leaving = new AbortController();

// Leaves a section alone while its data is unchanged, so that selected text
// and the keyboard's focus survive.
function draw(id, view, ...data) {
  const json = JSON.stringify(data);
  if (drawn.get(id) === json) return;
  drawn.set(id, json);
  element(id).replaceChildren(...html("div", {}, view(...data)).childNodes);
}

function setProblems(source, texts) {
  problems.set(source, texts);
  draw("problems", (all) => all.map((text) => html("p", {}, text)), [...new Set([...problems.values()].flat())]);
}

async function poll(name, parameters, show, signal) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || (!paused && !document.hidden)) {
      try {
        const response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`, { signal });
        if (!response.ok) throw new Error(await response.text());
        const data = await response.json();
        if (first || !paused) show(data);
        setProblems(name, []);
      } catch (error) {
        if (!signal.aborted) setProblems(name, [`Not up to date: ${error.message}`]);
      }
    }
    await new Promise((resolve) => setTimeout(resolve, pollMillis));
  }
}

function showOverview(overview, topic) {
  element("cluster").textContent = `cluster ${overview.cluster} · ${counted(overview.brokers, "broker")}`;
  setProblems("notes", overview.notes ?? []);
  draw("transactions", views.transactions, (overview.transactions ?? []).filter((t) => !topic || t.partitions.some((p) => p.topic === topic)));
  draw("groups", views.groups, (overview.groups ?? []).filter((g) => !topic || g.topics?.includes(topic)));
  if (!topic) draw("topics", views.topics, overview.topics ?? []);
}

function navigate() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const { topic = "" } = place;

  problems.clear();
  setProblems("notes", []);
  if (element("place").textContent !== topic) {
    drawn.clear();
    for (const section of document.querySelectorAll("section")) section.replaceChildren();
    scrollTo(0, 0);
  }
  element("place").textContent = topic;
  document.title = topic ? `${topic} · Semel console` : "Semel console";

  poll("overview", {}, (overview) => showOverview(overview, topic), signal);
  poll("strips", place, (page) => draw("strips", views.strips, page, place), signal);
  if (topic) {
    poll("records", place, (page) => draw("records", views.records, page, place), signal);
  } else {
    if (!drawn.has("findings")) draw("findings", views.findings);
    poll("findings", {}, (report) => draw("findings", views.findings, report), signal);
  }
}

element("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  target.setAttribute("aria-pressed", paused);
});
addEventListener("hashchange", navigate);
navigate();
