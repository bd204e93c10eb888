"use strict";
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("animation").textContent);
const colours = new Map(data.colours);
const timeSlider = getElement("clock");
const END_HOLD_SECONDS = 3; // The duration for which the last frame is shown.
let panels = [];
let playbackTime = 0;
let isPlaying = true;
let previousTimestamp = null;

const choices = data.scenes.flatMap((scene) => scene.drives.flatMap((drive) => drive.choices));
const maxMagnitudes = data.parameters.map((_, i) => choices.reduce((maximum, row) => Math.max(maximum, Math.abs(row[i + 1])), 1e-9));
const isInteger = data.parameters.map((_, i) => choices.every((row) => Number.isInteger(row[i + 1])));

function appendElement(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function drawDisc(context, x, y, radius, colour) {
  context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

// Returns one path through circles and clockwise polygons, which fills without seams.
function createPath(polygons, circles = []) {
  const path = new Path2D();
  for (const [x, y, radius] of circles) {
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI, true);
  }
  for (const [first, ...others] of polygons) {
    path.moveTo(...first);
    for (const corner of others) path.lineTo(...corner);
  }
  return path;
}

// Returns a context that draws in world metres, y upwards.
function createContext(canvas, scene) {
  const goal = [-1, 1].map((side) => scene.goal.map((x) => x + side * (data.goalRadius - 0.3)));
  const points = [...scene.view, ...goal];
  const [left, bottom] = [0, 1].map((i) => points.reduce((x, p) => Math.min(x, p[i]), Infinity) - 0.4);
  const [right, top] = [0, 1].map((i) => points.reduce((x, p) => Math.max(x, p[i]), -Infinity) + 0.4);
  const scale = Math.min(480 / (right - left), 900 / (top - bottom));
  canvas.width = 480;
  canvas.height = scale * (top - bottom);
  const context = canvas.getContext("2d");
  context.setTransform(scale, 0, 0, -scale, 240 - (scale * (left + right)) / 2, scale * top);
  return context;
}

function showScene() {
  const scene = data.scenes[getElement("scene").selectedIndex];
  const obstacles = createPath(scene.polygons, scene.circles);
  getElement("panels").replaceChildren();
  panels = scene.drives.map((drive) => {
    const container = appendElement(getElement("panels"), "div", "panel");
    appendElement(container, "h3", "", drive.policy).style.color = colours.get(drive.policy);
    const status = appendElement(container, "div", "status");
    const context = createContext(appendElement(container, "canvas"), scene);
    const rows = data.parameters.map((name) => {
      const row = appendElement(container, "div", "value");
      appendElement(row, "span", "", name);
      appendElement(row, "span");
      return row;
    });
    return { scene, obstacles, drive, status, context, rows };
  });
  timeSlider.max = Math.max(...scene.drives.map((drive) => drive.frames.at(-1)[0]));
  playbackTime = 0;
}

function drawPanel({ scene, obstacles, drive, status, context, rows }) {
  const colour = colours.get(drive.policy);
  const elapsedFrames = drive.frames.filter((frame, i) => i === 0 || frame[0] <= playbackTime);
  const [, x, y, yaw, speed, time] = elapsedFrames.at(-1);
  context.save();
  context.resetTransform();
  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
  context.restore();
  drawDisc(context, ...scene.goal, data.goalRadius, "#d3f0d9");
  context.fillStyle = "#8a929c";
  context.fill(obstacles);
  Object.assign(context, { strokeStyle: colour, lineWidth: 0.05, lineJoin: "round" });
  context.beginPath();
  for (const frame of elapsedFrames) context.lineTo(frame[1], frame[2]);
  context.stroke();
  context.save();
  context.translate(x, y);
  context.rotate(yaw);
  data.body.forEach((corners, i) => {
    context.fillStyle = i ? "#22262b" : colour;
    context.fill(createPath([corners]));
  });
  const xCoordinates = data.body[0].map(([x]) => x);
  const [back, front] = [Math.min(...xCoordinates), Math.max(...xCoordinates)];
  drawDisc(context, (back + 3 * front) / 4, 0, (front - back) / 8, "#fff");
  context.restore();

  const hasEnded = elapsedFrames.length === drive.frames.length;
  status.textContent = `${time.toFixed(2)} s · ${hasEnded ? drive.outcome : `${speed.toFixed(2)} m/s`}`;
  status.className = `status ${hasEnded ? (drive.outcome === "succeeded" ? "better" : "worse") : ""}`;
  const choice = drive.choices.findLast((row, i) => i === 0 || row[0] <= playbackTime);
  rows.forEach((row, i) => {
    const value = choice[i + 1];
    const percent = (100 * Math.abs(value)) / maxMagnitudes[i];
    row.lastChild.textContent = isInteger[i] ? value : value.toFixed(Math.abs(value) < 0.01 ? 4 : 2);
    row.style.background = `linear-gradient(90deg, ${colour}38 ${percent}%, #f4f5f7 ${percent}%)`;
  });
}

function advancePlayback(timestamp) {
  if (isPlaying) {
    playbackTime += Math.min((timestamp - (previousTimestamp ?? timestamp)) / 1000, 0.1) * getElement("speed").value;
    if (playbackTime > Number(timeSlider.max) + END_HOLD_SECONDS) playbackTime = 0;
    timeSlider.value = playbackTime;
    panels.forEach(drawPanel);
  }
  previousTimestamp = timestamp;
  requestAnimationFrame(advancePlayback);
}

function setPlaying(shouldPlay) {
  isPlaying = shouldPlay;
  getElement("play").textContent = shouldPlay ? "Pause" : "Play";
  panels.forEach(drawPanel);
}

for (const scene of data.scenes) appendElement(getElement("scene"), "option", "", scene.name);
getElement("scene").selectedIndex = Math.floor(data.scenes.length / 2);
getElement("scene").onchange = () => { showScene(); setPlaying(true); };
getElement("play").onclick = () => setPlaying(!isPlaying);
timeSlider.oninput = () => { playbackTime = Number(timeSlider.value) + 1e-6; setPlaying(false); };
showScene();
requestAnimationFrame(advancePlayback);
