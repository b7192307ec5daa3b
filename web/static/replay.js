// The time control: scrubbing, stepping and playing all just change `at` in the URL.
import { isPast, show } from "./live.js";

const FRAME_MS = 200;
const control = () => document.getElementById("replay");
const slider = () => document.getElementById("scrub");

let playing = null;
let dragging = false;

function go(at, options) {
  return show({ at, until: null }, options);
}

function markControls() {
  for (const button of document.querySelectorAll("[data-play]")) {
    button.ariaPressed = String(Number(button.dataset.play) === playing?.speed);
  }
  // Drawing leaves a focused input as it is, which is right only while it is being moved.
  if (slider() && !dragging && (playing || !isPast())) slider().value = slider().defaultValue;
}

function pause() {
  playing = null;
  markControls();
}

async function play(speed) {
  const run = (playing = { speed });
  const { time, present } = control().dataset;
  const started = performance.now();
  markControls();
  while (playing === run) {
    const elapsed = performance.now() - started;
    const at = Number(time) + elapsed * speed;
    if (at >= Number(present) + elapsed) {
      pause();
      return go(null);
    }
    const frame = new Promise((done) => setTimeout(done, FRAME_MS));
    await Promise.all([go(new Date(at).toISOString()), frame]);
  }
}

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-go], [data-play]");
  if (!button || button.ariaDisabled === "true") return;
  const speed = Number(button.dataset.play);
  if (speed && speed !== playing?.speed) return play(speed);
  pause();
  if (!speed) go(button.dataset.go === "live" ? null : button.dataset.go, { push: !isPast() || button.dataset.go === "live" });
});

addEventListener("input", ({ target }) => {
  if (target !== slider()) return;
  playing = null;
  const { present, span } = control().dataset;
  const at = target.value * 1000;
  const live = at > Number(present) - 1000;
  show({ at: live ? null : new Date(at).toISOString(), span, until: null }, { push: !live && !new URL(location).searchParams.has("at") });
});

addEventListener("pointerdown", ({ target }) => (dragging = target === slider()));
for (const event of ["pointerup", "pointercancel"]) addEventListener(event, () => (dragging = false));
addEventListener("drawn", markControls);
addEventListener("popstate", pause);
