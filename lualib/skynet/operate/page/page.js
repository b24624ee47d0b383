// Draws /state. All that comes from there is set as text, never as markup.
// A token goes after the # of the page's address, which the browser sends to nobody.
"use strict";

const COLOURS = ["#3b7dd8", "#d98324", "#8a5fd0", "#1f9fa8", "#c2558f", "#7c9a2b"];
const PERIOD_MS = 2000;
const WINDOW_SECONDS = 300;
const LABELLED_NODES = 8;

const byId = (id) => document.getElementById(id);
const colour = (index) => COLOURS[index % COLOURS.length];

function add(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const space = isDrawn ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const child = parent.appendChild(document.createElementNS(space, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return child;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return value.toFixed(value < 10 && unit > 0 ? 1 : 0) + units[unit];
}
const count = (value) => scaled(value, 1000, ["", "k", "M"]);
const bytes = (value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB"]);
const duration = (seconds) => scaled(seconds * 1e6, 1000, [" µs", " ms", " s"]);
const percent = (share) => (share * 100).toFixed(share < 0.1 ? 1 : 0) + "%";

function linksBetween(nodes) {
  const links = new Map();
  for (const { node, result } of nodes) {
    for (const link of result?.links ?? []) {
      const key = JSON.stringify([node, link.peer].sort());
      if (link.state === "idle" || (links.has(key) && link.state === "up")) continue;
      links.set(key, { ...link, from: node });
    }
  }
  return [...links.values()];
}

function drawMap(nodes, links) {
  const map = byId("map");
  const names = [...new Set([...nodes.map((node) => node.node), ...links.map((link) => link.peer)])];
  const isRoomy = names.length <= LABELLED_NODES;
  const places = new Map(names.map((name, i) => {
    const angle = (2 * Math.PI * i) / names.length;
    const reach = names.length > 1 ? 1 : 0;
    return [name, [300 + 215 * reach * Math.sin(angle), 205 - 150 * reach * Math.cos(angle)]];
  }));
  map.replaceChildren();
  for (const link of links) {
    const [[x1, y1], [x2, y2]] = [places.get(link.from), places.get(link.peer)];
    const width = isRoomy ? 1 + Math.log10(1 + (link.message_rate ?? 0)) : 0.3;
    add(map, "line", { x1, y1, x2, y2, class: link.state === "up" ? "" : "down", "stroke-width": width });
    const rate = "message_rate" in link ? `${count(link.message_rate)} msg/s, ` : "";
    const label = link.state === "up" ? rate + duration(link.round_trip ?? 0) : link.state;
    if (isRoomy) add(map, "text", { x: (x1 + x2) / 2, y: (y1 + y2) / 2 + 4, class: "faint" }, label);
  }
  names.forEach((name, i) => {
    const [x, y] = places.get(name);
    const summary = nodes[i]?.result;
    const look = summary?.state === "ready" ? { stroke: colour(i) } : { class: "fault" };
    add(map, "circle", { cx: x, cy: y, r: isRoomy ? 28 : 9, ...look });
    add(map, "text", { x, y: y + 5, class: isRoomy ? "name" : "" }, name);
    const detail = summary ? `${count(summary.services)} services, ${bytes(summary.resident)}` : "no answer";
    if (isRoomy) add(map, "text", { x, y: y + (y < 200 ? -36 : 46) }, detail);
  });
}

function listFaults(nodes, links) {
  const faults = nodes.filter((node) => node.result?.state !== "ready")
    .map((node) => `node ${node.node}: ${node.error ?? node.result.state}`);
  for (const link of links) {
    const troubles = [link.state !== "up" && link.state, link.resets > 0 && `${link.resets} resets`,
      link.undelivered > 0 && `${link.undelivered} undelivered`].filter(Boolean);
    if (troubles.length) faults.push(`link ${link.from} to ${link.peer}: ${troubles.join(", ")}`);
  }
  byId("faults").replaceChildren();
  for (const fault of faults.slice(0, 20)) add(byId("faults"), "li", {}, fault);
}

function drawChart(nodes, title, field, format) {
  const lines = nodes.map(({ result }) => (result?.history ?? []).slice(1).map((point, i) => {
    const before = result.history[i];
    const age = result.history.at(-1).time - point.time;
    return { age, rate: Math.max(0, point[field] - before[field]) / (point.time - before.time) };
  }).filter((point) => point.age <= WINDOW_SECONDS));
  const top = Math.max(1e-3, ...lines.flat().map((point) => point.rate));
  const span = Math.max(30, ...lines.flat().map((point) => point.age));
  add(byId("charts"), "h3", {}, title);
  const chart = add(byId("charts"), "svg", { viewBox: "0 0 600 118", role: "img", "aria-label": title });
  for (const [y, value] of [[10, top], [98, 0]]) {
    add(chart, "line", { x1: 70, x2: 600, y1: y, y2: y, class: "rule" });
    add(chart, "text", { x: 62, y: y + 4, class: "faint scale" }, format(value));
  }
  add(chart, "text", { x: 95, y: 113, class: "faint" }, `${Math.round(span)} s ago`);
  add(chart, "text", { x: 598, y: 113, class: "faint scale" }, "now");
  lines.forEach((line, i) => {
    const points = line.map(({ age, rate }) => `${600 - (530 * age) / span},${98 - (88 * rate) / top}`);
    add(chart, "polyline", { points: points.join(" "), stroke: colour(i) });
  });
}

function listServices(answers) {
  const rows = answers.flatMap(({ node, result }) => (result?.rows ?? []).map((row) => ({ ...row, node })));
  byId("services").replaceChildren();
  for (const row of rows.sort((a, b) => b.cpu_rate - a.cpu_rate).slice(0, 10)) {
    const line = add(byId("services"), "tr", { class: row.state });
    const cells = [row.node, ":" + row.handle.toString(16).padStart(8, "0"), row.name, row.state,
      percent(row.cpu_rate), count(row.message_rate), bytes(row.memory), row.queue, duration(row.delay)];
    for (const cell of cells) add(line, "td", {}, cell);
  }
}

async function refresh() {
  try {
    const token = decodeURIComponent(location.hash.slice(1));
    const response = await fetch("state", { headers: token ? { Authorization: `Bearer ${token}` } : {} });
    if (!response.ok) throw new Error(response.status === 401 ? "add #TOKEN to this page's address" : await response.text());
    const { nodes, services } = await response.json();
    const links = linksBetween(nodes);
    drawMap(nodes, links);
    listFaults(nodes, links);
    byId("charts").replaceChildren();
    drawChart(nodes, "Messages a second, for each node", "messages", count);
    drawChart(nodes, "CPU, of one core", "cpu", percent);
    drawChart(nodes, "Sent over links, a second", "bytes", bytes);
    listServices(services);
    const answering = nodes.filter((node) => node.result).length;
    byId("status").textContent = `${answering} of ${nodes.length} nodes answer, as seen from node ${nodes[0].node}`;
    byId("status").className = "";
  } catch (error) {
    byId("status").textContent = `No figures: ${error.message}`;
    byId("status").className = "lost";
  }
  setTimeout(refresh, PERIOD_MS);
}

refresh();
