// The WebSocket connection to the session, and the page's state.

import { Inputs } from "./inputs.js";
import { TopView, interpolatePose } from "./map.js";
import * as panels from "./panels.js";

const { $, setText, getRatingColour, setColour, getRatingName } = panels;
const HEARTBEAT_MILLISECONDS = 250; // The interval between presence messages.
const CONNECTION_TIMEOUT_MILLISECONDS = 4000; // Reconnect if no message arrives for this duration.
const RENDER_LAG_SECONDS = 0.1; // Rendering lags the frames by this duration, so that poses can be interpolated.
const STATUS_LABELS = {
  teaching: "Learning", wheel: "Manual", paused: "Paused", away: "Waiting", done: "Finished",
  offline: "Reconnecting", ended: "Stopped", failed: "Stopped",
};

const view = new TopView($("map"));
const pendingIds = new Set(); // The ids of presses that the session has not answered yet.
let socket, setup, frame, recent, renderedState;
let trail = [];
let rings = [];
let lastMessageTime = 0;
let nextId = 1;
let lastDrawTime = 0;
let clock = 0;

function sendMessage(message) {
  const isOpen = socket.readyState === WebSocket.OPEN;
  if (isOpen) socket.send(JSON.stringify(message));
  return isOpen;
}

/** Send a request that must be stored. Success is shown only on the session's response. */
function submitRequest(message) {
  if (sendMessage({ ...message, id: nextId })) pendingIds.add(nextId++);
  else showToast("Not saved: there is no connection.");
}

function showToast(text, colour = "#46526a") {
  setText(setColour($("toast"), colour), text);
  const keyframes = [{ opacity: 1, scale: 1.12 }, { scale: 1, offset: 0.07 }, { opacity: 1, offset: 0.8 }, { opacity: 0 }];
  $("toast").animate(keyframes, 900 + 40 * text.length);
}

function acknowledgeRating(value) {
  showToast(`✓ ${getRatingName(value, setup.levels)}`, getRatingColour(value));
  if (trail.length) rings.push({ pose: interpolatePose(trail, clock), colour: value < 0.5 ? "#ff5560" : "#3ddc97", at: lastDrawTime });
  if ($("slider")) $("slider").value = value;
  if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.(25);
}

const inputs = new Inputs({
  rate: (value, source) => submitRequest({ type: "rate", value, source, name: $("name").value }),
  steer: (throttle, turn) => sendMessage({ type: "steer", throttle, turn }),
  setManual: (taken) => sendMessage({ type: "wheel", taken }),
  isDriving: () => frame?.driving,
});

const handlers = {
  setup(message) {
    setup = message;
    renderedState = null;
    inputs.buildRatingControls(setup);
    $("name").value ||= setup.name;
    panels.showDecision(setup, { parameters: setup.defaults });
  },
  scene(scene) {
    view.setScene(scene);
    $("skip").hidden = !scene.circles;
    trail = [];
    rings = [];
  },
  frame(message) {
    frame = message;
    if (frame.pose && frame.clock !== trail.at(-1)?.[0]) trail.push([frame.clock, ...frame.pose]);
    if (trail.length > 2000) trail.shift();
    showMode(frame.mode);
    showMetrics();
  },
  recent(message) {
    // A robot's own gamepad has no screen, so its presses are acknowledged here.
    const { last } = message;
    if (recent && last?.source === "joy" && last.id > (recent.last?.id ?? 0)) acknowledgeRating(last.value);
    recent = message;
    panels.showRecent(setup, recent);
  },
  decision: (message) => panels.showDecision(setup, message),
  progress: panels.showProgress,
  comparison: panels.showComparison,
  saved: ({ value }) => acknowledgeRating(value),
  undone({ value }) {
    rings.pop();
    showToast(`Undone: ${getRatingName(value, setup.levels)}`);
  },
  refused: ({ reason }) => showToast(reason),
};

function getInstructions() {
  const silenceInstructions = {
    good: `Press “${getRatingName(0, setup.levels)}” when you don't like its driving: too slow, stuck or reckless. While you say nothing, it counts as good.`,
    nothing: "Rate its driving as often as you like.",
    same: "Show how much you like its driving. Your rating holds until you change it.",
  };
  return `The yellow robot drives to the green goal, and learns as you watch.\n\n${silenceInstructions[setup.silence]} Being a second late is fine.`;
}

function showMode(mode) {
  const isNewSession = mode === "paused" && !frame.signals && !frame.clock;
  const state = [mode, isNewSession, frame?.driving, frame?.problem, recent?.last?.id].join();
  if (state === renderedState) return;
  renderedState = state;
  const [title, text] = {
    paused: isNewSession ? ["You are the teacher", getInstructions()] : ["Paused", "The robot waits, nothing is being rated, and everything is saved."],
    away: ["Waiting for you", "Nothing is rated while nobody is watching."],
    done: ["Lesson complete", "The policy is saved. See what your teaching changed."],
    offline: ["Connection lost", "Trying again. Everything that got a ✓ is saved.\nIf the session was restarted, open its new link."],
    ended: ["The session has stopped", "Everything is saved. The terminal shows how to resume."],
    failed: ["The session cannot write to its disk", "Everything that got a ✓ is saved. The terminal shows how to resume."],
  }[mode] ?? [];
  const isConnected = !["offline", "ended", "failed"].includes(mode);
  const driving = mode === "wheel" && frame.driving;
  document.body.dataset.mode = mode;
  setText($("status"), STATUS_LABELS[mode === "teaching" && frame.problem ? "away" : mode]);
  $("curtain").hidden = !title;
  setText($("curtain-title"), title ?? "");
  setText($("curtain-text"), text ?? "");
  $("name").hidden = mode !== "paused";
  $("start").hidden = mode !== "paused" && mode !== "done";
  setText($("start"), mode === "done" ? "Compare before and now" : isNewSession ? "Start" : "Resume");
  setText($("pause").firstChild, mode !== "paused" ? "Pause" : isNewSession ? "Start" : "Resume");
  setText($("wheel").firstChild, driving ? "Hand back" : "Take the wheel");
  $("rating").hidden = driving;
  $("steering").hidden = !driving;
  for (const input of $("rating").querySelectorAll("button, input")) input.disabled = mode !== "teaching";
  for (const id of ["pause", "wheel", "skip"]) $(id).disabled = !isConnected || mode === "done";
  $("undo").disabled = $("pause").disabled || !recent?.last;
  $("compare").disabled = !isConnected;
}

function showMetrics() {
  const { signals, budget, outcome, seconds } = frame;
  const minutes = Math.ceil(((budget - signals) * setup.period) / 60 / setup.speed);
  const remainingText = setup.silence !== "nothing" && minutes > 0 ? ` · ${minutes} min to go` : "";
  const count = `${signals.toLocaleString()} of ${budget.toLocaleString()}`;
  if ($("count").firstChild?.data !== count) {
    $("count").replaceChildren(count, panels.createElement("span", {}, ` ratings${remainingText}`));
    $("budget").value = signals / (budget || 1);
  }
  setText($("driven"), frame.driven ? `You drove ${Math.round(frame.driven)} s` : "");
  if (!frame.pose) return;
  setText($("speed"), `${Math.abs(frame.velocity[0]).toFixed(2)} m/s`);
  setText($("trip"), view.scene.circles ? `World ${view.scene.name} · ${seconds.toFixed(0)} s` : "");
  const outcomeText = outcome ? panels.formatOutcome(outcome, seconds) : frame.mode === "teaching" ? frame.problem : "";
  if (outcomeText === $("outcome").textContent) return;
  $("outcome").hidden = !outcomeText;
  setText(setColour($("outcome"), panels.getOutcomeColour(outcome)), outcomeText);
}

function drawFrame(now) {
  requestAnimationFrame(drawFrame);
  const elapsed = (now - lastDrawTime) / 1000;
  if (!$("curtain").hidden && elapsed < 0.25) return; // Throttle rendering while the overlay is shown.
  lastDrawTime = now;
  if (!trail.length || $("comparison").open) return;
  // The render clock advances uniformly, and converges exponentially to the frames' clock.
  const targetClock = frame.clock - RENDER_LAG_SECONDS * setup.speed;
  clock += elapsed * setup.speed;
  clock = Math.abs(targetClock - clock) > 0.5 * setup.speed ? targetClock : clock + (targetClock - clock) * Math.min(3 * elapsed, 1);
  clock = Math.min(clock, frame.clock);
  view.draw({
    ...frame,
    pose: interpolatePose(trail, clock),
    trail: trail.filter(([time]) => time <= clock),
    rings: rings.slice(-200).map((ring) => ({ ...ring, age: (now - ring.at) / 600 })),
  });
}

function sendHeartbeat() {
  sendMessage({ type: "here", visible: !document.hidden });
  if (socket.onclose && !document.hidden && performance.now() - lastMessageTime > CONNECTION_TIMEOUT_MILLISECONDS) socket.onclose({});
}

function connect() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/socket${location.search}`);
  lastMessageTime = performance.now();
  socket.onopen = sendHeartbeat;
  socket.onmessage = (event) => {
    const message = JSON.parse(event.data);
    lastMessageTime = performance.now();
    pendingIds.delete(message.id);
    handlers[message.type](message);
  };
  socket.onclose = ({ reason }) => {
    socket.onclose = socket.onmessage = null;
    socket.close();
    if (frame) frame.driving = false;
    if (pendingIds.size) showToast("Your last press may not have been saved.");
    pendingIds.clear();
    const hasEnded = ["ended", "failed"].includes(reason);
    showMode(hasEnded ? reason : "offline");
    if (!hasEnded) setTimeout(connect, 500);
  };
}

$("start").onclick = () => (frame.mode === "done" ? $("compare").click() : sendMessage({ type: "pause", paused: false }));
$("pause").onclick = () => sendMessage({ type: "pause", paused: frame.mode !== "paused" });
$("undo").onclick = () => submitRequest({ type: "undo" });
$("wheel").onclick = () => sendMessage({ type: "wheel", taken: !frame.driving });
$("skip").onclick = () => sendMessage({ type: "skip" });
$("compare").onclick = () => sendMessage({ type: "compare" }) && showToast("Driving both…");
$("table").href = `ratings.csv${location.search}`;
document.addEventListener("visibilitychange", () => {
  lastMessageTime = performance.now();
  sendHeartbeat();
});
connect();
setInterval(sendHeartbeat, HEARTBEAT_MILLISECONDS);
requestAnimationFrame(drawFrame);
