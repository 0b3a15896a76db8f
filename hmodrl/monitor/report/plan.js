"use strict";
// Names reach the page through textContent alone, so they stay text.

const MAP = 260, MARGIN = 18, MAX_NAMED = 30; // pixels; with more landmarks, only those on the route are named
const at = (series, step) => series.items[series.at[Math.min(step, series.at.length - 1)]];

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function shape(svg, tag, attributes, text = "") {
  const node = svg.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  Object.entries(attributes).forEach(([key, value]) => node.setAttribute(key, value));
  node.textContent = text;
}

// Gives the function that draws the plan at a step. A place is [down, across].
function mountPlan(panel, { landmarks, routes, trail }, floor) {
  const svg = panel.querySelector("svg"), marks = landmarks.items.flatMap(Object.values).filter(Boolean);
  const places = [...marks, ...trail, ...(floor && marks.length ? [[0, 0], [floor.length - 1, floor[0].length - 1]] : [])];
  const [low, high] = [Math.min, Math.max].map((end) => [0, 1].map((k) => places.reduce((x, p) => end(x, p[k]), places[0]?.[k])));
  const scale = (MAP - 2 * MARGIN) / (Math.max(high[0] - low[0], high[1] - low[1]) || 1);
  const xy = (place) => [1, 0].map((k) => MARGIN + scale * (place[k] - low[k]));
  const line = (stops) => ({ points: stops.filter(Boolean).map(xy).join(" ") });
  const walls = (floor ?? []).flatMap((cells, row) => cells.map((free, column) =>
    free ? "" : `M${xy([row - 0.5, column - 0.5])}h${scale}v${scale}h${-scale}z`));
  panel.hidden = false;
  panel.classList.toggle("unmapped", !marks.length);
  if (marks.length) svg.setAttribute("viewBox", `0 0 ${MAP} ${xy(high)[1] + MARGIN}`);

  return (step, over) => {
    const route = at(routes, step), named = at(landmarks, step), legs = over ? [] : route.legs, stops = legs.map(([to]) => to);
    panel.querySelector(".task").textContent = over ? "" : route.task;
    panel.querySelector(".total").textContent = over ? "" : route.total;
    panel.querySelector(".legs").replaceChildren(...legs.map(([to, cost]) => element("li", `${to}: ${cost}`)));
    svg.replaceChildren();
    if (!marks.length) return;
    const here = trail[Math.min(step, trail.length - 1)], few = Object.keys(named).length <= MAX_NAMED;
    shape(svg, "path", { class: "walls", d: walls.join("") });
    shape(svg, "polyline", { class: "trail", ...line(trail.slice(0, step + 1)) });
    shape(svg, "polyline", { class: "route", ...line([here, ...stops.map((to) => named[to])]) });
    for (const [name, place] of Object.entries(named).filter(([, place]) => place)) {
      const [cx, cy] = xy(place), isStop = stops.includes(name), kind = name === stops[0] ? "subgoal" : isStop ? "stop" : "mark";
      shape(svg, "circle", { class: kind, cx, cy, r: { subgoal: 6, stop: 3.5, mark: few ? 3 : 1.2 }[kind] });
      const anchor = cx < 40 ? "start" : cx > MAP - 40 ? "end" : "middle";
      if (few || isStop) shape(svg, "text", { class: kind, x: cx, y: cy - 8, "text-anchor": anchor }, name);
    }
    if (here) shape(svg, "circle", { class: "agent", cx: xy(here)[0], cy: xy(here)[1], r: 4 });
  };
}
