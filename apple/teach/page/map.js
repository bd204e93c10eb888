// The top view. Everything is in metres in the world's frame, but scans and plans in centimetres.

const MARGIN_METRES = 0.45;
const FOLLOW_METRES = 9; // The view's extent when the world is unknown or too large to fit.

/** Return the pose at `time`, interpolated between samples of [time, x, y, yaw, ...]. */
export function interpolatePose(samples, time) {
  const next = samples.findIndex((sample) => sample[0] > time);
  if (next <= 0) return samples.at(next).slice(1, 4);
  const [a, b] = [samples[next - 1], samples[next]];
  const fraction = (time - a[0]) / (b[0] - a[0]);
  const yawChange = Math.atan2(Math.sin(b[3] - a[3]), Math.cos(b[3] - a[3]));
  return [a[1] + fraction * (b[1] - a[1]), a[2] + fraction * (b[2] - a[2]), a[3] + fraction * yawChange];
}

export class TopView {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false });
  }

  setScene(scene) {
    this.scene = scene;
    this.obstacles = new Path2D();
    for (const [x, y, radius] of scene.circles ?? []) {
      this.obstacles.moveTo(x + radius, y);
      this.obstacles.arc(x, y, radius, 0, 2 * Math.PI, true); // Clockwise like the polygons, or overlaps would cancel.
    }
    for (const [first, ...others] of scene.polygons ?? []) {
      this.obstacles.moveTo(...first);
      for (const corner of others) this.obstacles.lineTo(...corner);
    }
    this.bounds = this.backgroundCache = null;
    if (!scene.view) return;
    this.bounds = [0, 1].map((axis) => [
      Math.min(scene.view[0][axis], scene.start[axis] - 0.5, scene.goal[axis] - scene.goalRadius) - MARGIN_METRES,
      Math.max(scene.view[1][axis], scene.start[axis] + 0.5, scene.goal[axis] + scene.goalRadius) + MARGIN_METRES,
    ]);
  }

  /** Fit the world to the canvas, rotated if that enlarges it, and draw it. Returns the scale. */
  drawBackground(pose) {
    const { canvas, context, bounds } = this;
    const ratio = Math.min(devicePixelRatio, 2);
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((x) => Math.round(x * ratio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    let scale = Math.max(width, height) / (1.4 * FOLLOW_METRES);
    let centre = pose;
    let isRotated = false;
    if (bounds) {
      const [extentX, extentY] = bounds.map(([low, high]) => high - low);
      const candidateScales = [Math.min(width / extentX, height / extentY), Math.min(width / extentY, height / extentX)];
      if (Math.max(extentX, extentY) < 2.5 * FOLLOW_METRES) {
        scale = Math.max(...candidateScales);
        isRotated = candidateScales[1] > candidateScales[0];
        centre = bounds.map(([low, high]) => (low + high) / 2);
      }
    }
    // The grid and obstacles are the most expensive part of a frame, so a fixed view caches them.
    const isCached = this.backgroundCache?.width === width && this.backgroundCache.height === height;
    context.resetTransform();
    context.fillStyle = "#131b2b";
    if (isCached) context.drawImage(this.backgroundCache, 0, 0);
    else context.fillRect(0, 0, width, height);
    context.setTransform(scale, 0, 0, -scale, width / 2, height / 2);
    if (isRotated) context.rotate(-Math.PI / 2);
    context.translate(-centre[0], -centre[1]);
    if (!isCached) {
      this.drawGrid(centre, Math.max(width, height) / scale / 2 + 1, ratio / scale);
      context.fillStyle = "#66748f";
      context.fill(this.obstacles);
    }
    if (!isCached && centre !== pose && width && height) {
      this.backgroundCache = Object.assign(document.createElement("canvas"), { width, height });
      this.backgroundCache.getContext("2d", { alpha: false }).drawImage(canvas, 0, 0);
    }
    return scale / ratio;
  }

  drawGrid([x, y], halfExtent, pixel) {
    const { context } = this;
    context.beginPath();
    for (let i = -Math.ceil(halfExtent); i <= halfExtent; i++) {
      context.moveTo(Math.round(x) + i, y - halfExtent);
      context.lineTo(Math.round(x) + i, y + halfExtent);
      context.moveTo(x - halfExtent, Math.round(y) + i);
      context.lineTo(x + halfExtent, Math.round(y) + i);
    }
    this.strokePath("#1b2539", pixel);
  }

  /** `trail` is samples as for interpolatePose; `rings` are {pose, colour, age}, with ages from 0 to 1. */
  draw({ pose, goal = this.scene.goal, scan = [], plan = [], trail = [], rings = [] }) {
    const { context, scene } = this;
    const pixel = 1 / this.drawBackground(pose);
    if (goal) {
      this.drawDisc(goal, scene.goalRadius, "#3ddc9722");
      this.strokePath("#3ddc97", 1.5 * pixel);
      this.drawDisc(goal, 0.09, "#3ddc97");
    }
    context.beginPath();
    for (const [, x, y] of trail) context.lineTo(x, y);
    context.lineTo(pose[0], pose[1]);
    this.strokePath("#f7c32566", 3 * pixel);
    context.beginPath();
    for (let i = 0; i < plan.length; i += 2) context.lineTo(plan[i] / 100, plan[i + 1] / 100);
    this.strokePath("#6aa5ff", 2.5 * pixel);
    context.fillStyle = "#ff8fa3";
    for (let i = 0; i < scan.length; i += 2) {
      context.fillRect(scan[i] / 100 - 1.5 * pixel, scan[i + 1] / 100 - 1.5 * pixel, 3 * pixel, 3 * pixel);
    }
    for (const ring of rings) {
      this.drawDisc(ring.pose, 0.07, ring.colour);
      if (ring.age >= 1) continue;
      context.globalAlpha = 1 - ring.age;
      this.drawDisc(pose, 0.35 + 0.8 * Math.sqrt(ring.age), "transparent");
      this.strokePath(ring.colour, 5 * pixel);
      context.globalAlpha = 1;
    }
    this.drawRobot(pose);
  }

  drawRobot([x, y, yaw]) {
    const { context, scene } = this;
    context.translate(x, y);
    context.rotate(yaw);
    for (const [index, corners] of [...scene.body.entries()].reverse()) {
      context.fillStyle = index ? "#c5cddb" : "#f7c325";
      context.beginPath();
      for (const corner of corners) context.lineTo(...corner);
      context.fill();
    }
    // An arrow, in the middle of the main part and in proportion to it.
    const xCoordinates = scene.body[0].map(([x]) => x);
    const [back, front] = [Math.min(...xCoordinates), Math.max(...xCoordinates)];
    context.translate((back + front) / 2, 0);
    context.scale((front - back) / 0.42, (front - back) / 0.42);
    context.beginPath();
    for (const corner of [[0.15, 0], [-0.06, 0.09], [-0.01, 0], [-0.06, -0.09]]) context.lineTo(...corner);
    context.fillStyle = "#131b2b";
    context.fill();
  }

  drawDisc([x, y], radius, colour) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fillStyle = colour;
    this.context.fill();
  }

  strokePath(colour, width) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
    this.context.stroke();
  }
}
