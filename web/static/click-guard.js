// Ignores a click that was probably not meant for the submit button that receives it: the second
// half of a double click, or a click on a button that has just moved, appeared or changed meaning.
const GUARD_MS = 500;
const POINTER_HOLD_MS = 3000;
const HINT_MS = 3000;
const MOVE_TOLERANCE_PX = 4;
const DOUBLE_CLICK_RADIUS_PX = 12;
const SUBMIT_BUTTONS = "form:is([hx-post], [method=post]) button:not([type=button])";

// For each visible submit button: its viewport position and meaning, and when they last changed.
let buttonStates = new Map();
let isMeasurementPending = false;
let submittedAt = -Infinity;
// The last click, if it was on a submit button.
let submitClick = null;
let hoveredButton = null;
let holdTimer = null;
let hintTimer = null;
let guardTimer = null;

// For an event, `now` is its `timeStamp`: a busy page may handle it much later.
const isRecent = (time, now) => now - time < GUARD_MS;

function getMeaning(button) {
  const values = [...button.form.querySelectorAll("input[type=hidden]")].map((input) => input.value);
  return JSON.stringify([button.form.getAttribute("hx-post"), button.textContent, values]);
}

function measureButton(button, isUserScroll) {
  const now = performance.now();
  const { x, y } = button.getBoundingClientRect();
  const meaning = getMeaning(button);
  const previous = buttonStates.get(button);
  if (!previous) return { x, y, meaning, movedAt: now, changedAt: -Infinity };
  if (previous.meaning !== meaning) return { x, y, meaning, movedAt: now, changedAt: now };
  if (Math.hypot(x - previous.x, y - previous.y) <= MOVE_TOLERANCE_PX) return previous;
  return { ...previous, x, y, movedAt: isUserScroll ? previous.movedAt : now };
}

function measureButtons({ isUserScroll = false } = {}) {
  const buttons = [...document.querySelectorAll(SUBMIT_BUTTONS)].filter((button) => button.checkVisibility());
  buttonStates = new Map(buttons.map((button) => [button, measureButton(button, isUserScroll)]));
  markGuardedButtons();
}

// Call this when a script changes the layout or scrolls. Only the painted result is compared.
export function scheduleMeasurement() {
  markGuardedButtons();
  if (isMeasurementPending) return;
  isMeasurementPending = true;
  requestAnimationFrame(() => {
    isMeasurementPending = false;
    measureButtons();
  });
}

function isGuarded(button, now) {
  const state = buttonStates.get(button);
  return !state || isRecent(state.movedAt, now) || isRecent(submittedAt, now);
}

// `disabled` would drop the focus. `aria-disabled` informs screen readers and browser automation.
function markGuardedButtons() {
  const now = performance.now();
  for (const button of document.querySelectorAll(SUBMIT_BUTTONS)) {
    button.ariaDisabled = isGuarded(button, now) || button.form.matches(".htmx-request") ? "true" : null;
  }
  const moveTimes = [...buttonStates.values()].map((state) => state.movedAt);
  const startTimes = [submittedAt, ...moveTimes].filter((time) => isRecent(time, now));
  clearTimeout(guardTimer);
  if (startTimes.length) guardTimer = setTimeout(markGuardedButtons, Math.min(...startTimes) + GUARD_MS - now);
}

// Call this when a script gives `element` the focus, so that a second Enter does not activate it.
export function guardFocusedButton(element) {
  const state = buttonStates.get(element);
  if (state) state.movedAt = state.changedAt = performance.now();
}

// On a busy page no button would stay in place for GUARD_MS, so redraws wait while one is aimed at.
export const isPointerHoldActive = () => holdTimer !== null;

function startPointerHold() {
  clearTimeout(holdTimer);
  holdTimer = setTimeout(endPointerHold, POINTER_HOLD_MS);
}

function endPointerHold() {
  clearTimeout(holdTimer);
  holdTimer = null;
  document.dispatchEvent(new Event("pointerholdend"));
}

function showHint() {
  const hint = document.getElementById("ignored-click");
  hint.textContent = "The page had just changed, so nothing was done. Check, and try again.";
  clearTimeout(hintTimer);
  hintTimer = setTimeout(() => hint.replaceChildren(), HINT_MS);
}

export function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// Guards every button, because a closing menu or a new notice can put any of them under the pointer.
export function recordSubmission() {
  submittedAt = performance.now();
  document.getElementById("ignored-click").replaceChildren();
  endPointerHold();
  markGuardedButtons();
}

// Returns whether a `submit` event is intended. Clicks have already passed `handleClick`.
export function validateSubmission({ submitter, timeStamp }) {
  if (isRecent(submittedAt, timeStamp)) return false;
  if (isMeasurementPending) measureButtons();
  // The focus follows a button that moves, so only a new meaning can mislead a keyboard user.
  const hasChanged = submitter === document.activeElement && isRecent(buttonStates.get(submitter)?.changedAt, timeStamp);
  if (hasChanged) showHint();
  return !hasChanged;
}

function handleClick(event) {
  const isFromKeyboard = event.detail === 0;
  if (isFromKeyboard) return;
  const distance = Math.hypot(event.clientX - submitClick?.clientX, event.clientY - submitClick?.clientY);
  // `detail` counts clicks by the system's double-click interval, which may exceed GUARD_MS.
  const isRepeat = event.detail > 1 || isRecent(submittedAt, event.timeStamp);
  // This covers links too: one that slid under the pointer would navigate away from the result.
  if (isRepeat && distance <= DOUBLE_CLICK_RADIUS_PX) return cancelEvent(event);
  const button = event.target.closest(SUBMIT_BUTTONS);
  submitClick = button && event;
  if (!button) return;
  if (isMeasurementPending) measureButtons();
  if (!isGuarded(button, event.timeStamp)) return;
  cancelEvent(event);
  showHint();
  startPointerHold();
}

function handlePointerMove({ target }) {
  const button = target.closest?.(SUBMIT_BUTTONS) ?? null;
  if (button && button !== hoveredButton) startPointerHold();
  hoveredButton = button;
}

function handleKeyDown(event) {
  const wouldSubmit = event.key === "Enter" && event.target.matches("input, button:not([type=button])");
  if (event.repeat && wouldSubmit) cancelEvent(event);
}

function handleInput() {
  // Typing shows that the next submission is a new one.
  submittedAt = -Infinity;
  scheduleMeasurement();
}

function handleScroll() {
  if (!isMeasurementPending) measureButtons({ isUserScroll: true });
}

addEventListener("click", handleClick, { capture: true });
addEventListener("pointermove", handlePointerMove);
addEventListener("keydown", handleKeyDown, { capture: true });
addEventListener("input", handleInput);
addEventListener("scroll", handleScroll, { capture: true });
// A redraw removes the attributes that the server did not send.
addEventListener("htmx:before:settle", markGuardedButtons);
new ResizeObserver(scheduleMeasurement).observe(document.body);
new MutationObserver(scheduleMeasurement).observe(document.body, {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["open", "hidden", "value", "hx-post"],
});
scheduleMeasurement();
