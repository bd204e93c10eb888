// Maps buttons, keys, the touch pad and gamepads to the page's actions.

import { $, createElement, getRatingName, setText, getRatingColour, setColour } from "./panels.js";

const POLL_MILLISECONDS = 50; // The polling interval of held keys, buttons and sticks.
const DEAD_ZONE = 0.12;
const STEERING_KEYS = {
  ArrowUp: [1, 0], KeyW: [1, 0], ArrowDown: [-1, 0], KeyS: [-1, 0],
  ArrowLeft: [0, 1], KeyA: [0, 1], ArrowRight: [0, -1], KeyD: [0, -1],
};
const SHORTCUTS = { p: "pause", u: "undo", t: "wheel", c: "compare", n: "skip" };
const GAMEPAD_BUTTONS = { good: 0, bad: 1, undo: 2, middle: 3, wheel: 4, pause: 9 }; // A, B, X, Y, LB, Start.
const clamp = (x) => Math.min(Math.max(x, -1), 1);

export class Inputs {
  /** `actions` has rate(value, source), steer(throttle, turn), setManual(taken) and isDriving(). */
  constructor(actions) {
    Object.assign(this, { actions, keys: new Set(), buttons: [], drag: null, held: null, throttle: 0 });
    addEventListener("keydown", (event) => this.handleKeyDown(event));
    addEventListener("keyup", (event) => this.handleKeyUp(event));
    addEventListener("blur", () => this.releaseAll());
    $("pad").onpointerdown = $("pad").onpointermove = (event) => this.dragKnob(event);
    $("pad").onlostpointercapture = () => (this.drag = null);
    setInterval(() => this.pollInputs(), POLL_MILLISECONDS);
  }

  /** Create the rating buttons, or the slider, for the session's levels. */
  buildRatingControls(setup) {
    this.setup = setup;
    const { levels, silence } = setup;
    $("rating").classList.toggle("many", levels > 3);
    if (!levels) return this.buildSlider();
    $("rating").replaceChildren(...Array.from({ length: levels }, (_, level) => {
      const value = level / (levels - 1);
      const isSilenceGood = silence === "good" && levels === 2;
      const key = createElement("kbd", {}, levels === 2 ? ["Space", "G"][level] : level + 1);
      const hint = createElement("small", {}, isSilenceGood ? ["Tap, or hold while it lasts", "or just say nothing"][level] : "", key);
      const button = createElement("button", { value, className: isSilenceGood && !level ? "main" : "" }, getRatingName(value, levels), hint);
      button.onpointerdown = (event) => {
        if (event.button || button.disabled) return;
        button.setPointerCapture(event.pointerId);
        this.holdRating(value, "button", "pointer");
      };
      button.onlostpointercapture = () => this.releaseRating("pointer");
      button.onclick = (event) => event.detail || this.actions.rate(value, "keyboard"); // Enter.
      button.oncontextmenu = (event) => event.preventDefault();
      return setColour(button, getRatingColour(value));
    }));
  }

  buildSlider() {
    const slider = createElement("input", { id: "slider", type: "range", min: 0, max: 1, step: 0.05, ariaLabel: "Your rating" });
    slider.onchange = () => this.actions.rate(slider.valueAsNumber, "slider");
    const captions = ["bad", "Slide, or press 1 to 9", "good"].map((text) => createElement("span", {}, text));
    $("rating").replaceChildren(createElement("label", {}, slider, createElement("div", { className: "caption" }, ...captions)));
  }

  /** Rate now, and again every period until `inputId` is released. */
  holdRating(value, source, inputId) {
    this.held = { value, source, inputId, lastSentTime: performance.now() };
    this.actions.rate(value, source);
    for (const button of $("rating").children) button.classList.toggle("held", Number(button.value) === value);
  }

  releaseRating(inputId) {
    if (this.held?.inputId !== inputId) return;
    this.held = null;
    for (const button of $("rating").children) button.classList.remove("held");
  }

  releaseAll() {
    this.keys.clear();
    this.drag = null;
    this.releaseRating(this.held?.inputId);
  }

  getKeyRating(key) {
    const maxLevel = (this.setup?.levels ?? 9) - 1;
    return /^[1-9]$/.test(key) && key - 1 <= maxLevel ? (key - 1) / maxLevel : { " ": 0, b: 0, g: 1 }[key];
  }

  handleKeyDown(event) {
    if (event.target === $("name")) return event.key === "Enter" && $("start").click();
    if (event.ctrlKey || event.metaKey || event.altKey || $("comparison").open) return;
    const key = event.key.toLowerCase();
    if (STEERING_KEYS[event.code] && this.actions.isDriving()) {
      event.preventDefault();
      this.keys.add(event.code);
    } else if (this.getKeyRating(key) !== undefined && !(key === " " && event.target === $("start"))) {
      event.preventDefault();
      if (!event.repeat) this.holdRating(this.getKeyRating(key), "keyboard", event.code);
    } else if (SHORTCUTS[key] && !event.repeat) {
      $(SHORTCUTS[key]).click();
    }
  }

  handleKeyUp(event) {
    this.keys.delete(event.code);
    if (this.held?.inputId === event.code) event.preventDefault(); // Otherwise Space clicks the focused button.
    this.releaseRating(event.code);
  }

  dragKnob(event) {
    if (event.type === "pointerdown") $("pad").setPointerCapture(event.pointerId);
    else if (!this.drag) return;
    const { left, top, width } = $("pad").getBoundingClientRect();
    this.drag = [event.clientY - top, event.clientX - left].map((x) => clamp(1.2 - (2.4 * x) / width));
  }

  /** Handle button changes, and return the left stick's axes if outside the dead zone. */
  readGamepad() {
    const gamepad = [...(navigator.getGamepads?.() ?? [])].find(Boolean);
    const previousButtons = this.buttons;
    this.buttons = gamepad?.buttons.map((button) => button.pressed) ?? [];
    if (gamepad) setText($("gamepad"), "Gamepad: B bad, A good, X undo, Start pause. Hold LB to drive with the left stick.");
    for (const [name, index] of Object.entries(GAMEPAD_BUTTONS)) {
      const isPressed = Boolean(this.buttons[index]);
      if (isPressed === Boolean(previousButtons[index])) continue;
      const value = { good: 1, bad: 0, middle: this.setup.levels % 2 || !this.setup.levels ? 0.5 : undefined }[name];
      if (name === "wheel") this.actions.setManual(isPressed);
      else if (!isPressed) this.releaseRating(name);
      else if (value !== undefined) this.holdRating(value, "gamepad", name);
      else $(name)?.click();
    }
    const stick = [1, 0].map((axis) => clamp(-(gamepad?.axes[axis] ?? 0)));
    return Math.hypot(...stick) > DEAD_ZONE ? stick : null;
  }

  pollInputs() {
    if (!this.setup || document.hidden) return this.releaseAll();
    const stick = this.readGamepad();
    const { held } = this;
    if (held && performance.now() - held.lastSentTime >= 1000 * this.setup.period - POLL_MILLISECONDS) {
      held.lastSentTime = performance.now();
      this.actions.rate(held.value, held.source);
    }
    if (!this.actions.isDriving()) return this.keys.clear();
    const keys = [0, 1].map((axis) => clamp([...this.keys].reduce((sum, key) => sum + STEERING_KEYS[key][axis], 0)));
    // Keys are binary, so the throttle ramps up while one is held, and is zero on release.
    this.throttle = keys[0] && clamp(this.throttle + 0.08 * keys[0]);
    const [throttle, turn] = this.drag ?? stick ?? [this.throttle, 0.8 * keys[1]];
    $("knob").style.translate = `${-70 * turn}% ${-70 * throttle}%`;
    this.actions.steer(throttle, turn);
  }
}
