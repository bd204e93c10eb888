// The side panels and the comparison dialog. Server strings are inserted as text, never as HTML.

import { TopView, interpolatePose } from "./map.js";

export const $ = (id) => document.getElementById(id);
export const SUCCEEDED = 1;
export const COLLIDED = 2;

const formatDegrees = (radians) => `${Math.round((radians * 180) / Math.PI)}°`;
/** The formatter of each parameter role, called with the value, its bounds and its fraction of them. */
const FORMATTERS = {
  linear_speed: (value, [, high]) => `${(high <= 0 ? Math.abs(value) : value).toFixed(2)} m/s`,
  angular_speed: (value) => `${formatDegrees(value)}/s`,
  acceleration: (value) => `${value.toFixed(2)} m/s²`,
  angular_acceleration: (value) => `${formatDegrees(value)}/s²`,
  length: (value) => `${Math.round(value * 100)} cm`,
  angle: formatDegrees,
  duration: (value) => `${value.toFixed(1)} s`,
  weight: (value, bounds, fraction) => WEIGHT_NAMES[Math.min(Math.floor(5 * fraction), 4)],
};
const WEIGHT_NAMES = ["very low", "low", "medium", "high", "very high"];
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Set an element's text, if that changes it: screen readers announce every change. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** The colour of a rating from 0 to 1. */
export const getRatingColour = (rating) => `color-mix(in oklch, #14834f ${formatPercent(rating)}, #d6333b)`;

export function setColour(target, colour) {
  target.style.setProperty("--tone", colour);
  return target;
}

export function getRatingName(value, levels) {
  const names = { 2: ["Bad job", "Good job"], 3: ["Bad", "So-so", "Good"], 5: ["Awful", "Bad", "So-so", "Good", "Great"] };
  const level = Math.round(value * (levels - 1));
  return levels ? (names[levels]?.[level] ?? `${level + 1} of ${levels}`) : `${formatPercent(value)} good`;
}

export function showDecision({ bounds, specs, defaults }, { parameters, expected }) {
  if ($("parameters").children.length !== bounds.length) {
    const rows = bounds.map(([name], index) =>
      createElement("div", { title: name },
        createElement("div", { className: "figure" }, createElement("span", {}, specs[index].label), createElement("b")),
        createElement("div", { className: "bar" }, createElement("i"), createElement("u"))));
    $("parameters").replaceChildren(...rows);
  }
  bounds.forEach(([name, [low, high]], index) => {
    const row = $("parameters").children[index];
    const value = parameters[index];
    const normalize = (x) => Math.min(Math.max((x - low) / (high - low || 1), 0), 1);
    const formatValue = FORMATTERS[specs[index].role] ?? String;
    setText(row.querySelector("b"), formatValue(value, [low, high], normalize(value)));
    row.title = `${name} = ${value}`;
    row.querySelector("i").style.scale = `${normalize(value)} 1`;
    row.querySelector("u").style.left = formatPercent(normalize(defaults[index]));
  });
  if (expected === undefined) return;
  $("needle").style.left = formatPercent(expected);
  setText($("expected"), `${formatPercent(expected)} good`);
  const predictionTexts = ["It thinks you won't like this", "It isn't sure", "It thinks you'll like this"];
  setText($("guess"), predictionTexts[(expected > 0.35) + (expected > 0.65)]);
}

export function showRecent({ levels, period }, { ratings, pressed, last }) {
  const paddingCount = 60 - ratings.length;
  const cells = Array.from({ length: 60 }, (_, index) => {
    const rating = ratings[index - paddingCount] ?? null;
    const cell = createElement("i", { className: pressed.includes(index - paddingCount) ? "pressed" : "" });
    return rating === null ? cell : setColour(cell, getRatingColour(rating));
  });
  $("strip").replaceChildren(...cells);
  setText($("strip-span"), `${60 * period} s ago`);
  setText($("last"), last ? `Last press: ${getRatingName(last.value, levels)}${last.name && `, by ${last.name}`}` : "");
}

export function showProgress({ ratings, speeds, trips }) {
  const formatTrend = (values, format) => {
    const finiteValues = values.filter((x) => x !== null);
    const windowSize = Math.ceil(finiteValues.length / 5);
    const mean = (part) => format(part.reduce((a, b) => a + b) / part.length);
    if (finiteValues.length < 4) return finiteValues.length ? mean(finiteValues) : "";
    return `${mean(finiteValues.slice(0, windowSize))} → ${mean(finiteValues.slice(-windowSize))}`;
  };
  drawChart($("rating-chart"), ratings, 1);
  drawChart($("speed-chart"), speeds, Math.max(1, ...speeds));
  setText($("rating-now"), formatTrend(ratings, formatPercent).replace(/%$/, "% good"));
  setText($("speed-now"), formatTrend(speeds, (x) => x.toFixed(2)).replace(/\d$/, "$& m/s"));

  const successCount = trips.filter(([outcome]) => outcome === SUCCEEDED).length;
  setText($("trips-now"), trips.length ? `${successCount} of ${trips.length} arrived` : "none yet");
  const recentTrips = trips.slice(-40);
  const maxSeconds = Math.max(...recentTrips.map(([, seconds]) => seconds));
  $("trips").replaceChildren(...recentTrips.map(([outcome, seconds]) => {
    const bar = createElement("i", { title: formatOutcome(outcome, seconds) });
    bar.style.height = formatPercent(seconds / maxSeconds);
    return setColour(bar, getOutcomeColour(outcome));
  }));
}

export const getOutcomeColour = (outcome) => ({ [SUCCEEDED]: getRatingColour(1), [COLLIDED]: getRatingColour(0) })[outcome] ?? "#66748f";

export function formatOutcome(outcome, seconds) {
  const verb = { [SUCCEEDED]: "Arrived in", [COLLIDED]: "Bumped into something after" }[outcome];
  return `${verb ?? "Gave up after"} ${seconds.toFixed(1)} s`;
}

function drawChart(svg, values, maxValue) {
  const points = values.flatMap((value, index) =>
    value === null ? [] : [[(100 * index) / Math.max(values.length - 1, 1), 30 - (29 * Math.max(value, 0)) / maxValue]]);
  if (points.length === 1) points.push([100, points[0][1]]);
  const line = points.length ? `M${points.join("L")}` : "";
  svg.querySelector(".line").setAttribute("d", line);
  svg.querySelector(".area").setAttribute("d", line && `${line}V30H${points[0][0]}Z`);
}

/** Replay both drives side by side, at twice their speed, until the dialog closes. */
export function showComparison({ scene, drives, runs }) {
  const replays = drives.map((drive) => {
    const { times } = drive;
    const mean = times.length ? `, in ${(times.reduce((a, b) => a + b) / times.length).toFixed(1)} s on average` : "";
    const canvas = createElement("canvas");
    const clock = createElement("span");
    const view = new TopView(canvas);
    view.setScene(scene);
    const title = createElement("div", { className: "figure" }, createElement("b", {}, drive.policy), clock);
    const summary = createElement("p", {}, `${times.length} of ${runs} tries arrived${mean}.`);
    return { ...drive, view, clock, container: createElement("div", {}, title, canvas, summary) };
  });
  $("lanes").replaceChildren(...replays.map((entry) => entry.container));
  $("comparison").showModal();
  const maxSeconds = Math.max(...drives.map((drive) => drive.frames.at(-1)[0]));
  const startTime = performance.now();
  (function drawReplays() {
    if (!$("comparison").open || !replays[0].container.isConnected) return;
    const time = ((performance.now() - startTime) / 500) % (maxSeconds + 4);
    for (const { frames, view, clock, outcome } of replays) {
      const trail = frames.filter((frame) => frame[0] <= time);
      view.draw({ pose: interpolatePose(frames, time), trail });
      const outcomeLabel = { succeeded: "arrived, ", collided: "bumped, ", timeout: "gave up, " }[outcome];
      setText(clock, `${trail.length === frames.length ? outcomeLabel : ""}${(trail.at(-1)?.[5] ?? 0).toFixed(1)} s`);
    }
    requestAnimationFrame(drawReplays);
  })();
}
