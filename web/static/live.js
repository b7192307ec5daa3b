// Draws the page again, in place, when the log grows or the reader changes what it shows.
import { guardFocusedButton, isPointerHoldActive } from "./click-guard.js";
import { isSubmitting } from "./submissions.js";

const view = () => document.getElementById("view");
const status = document.getElementById("connection");
const notice = document.getElementById("notice");
const BUSY_POLL_MS = 400;

let url = view().dataset.url;
let drawing = null;
let wanted = false;
// The reader asked for the next drawing, so it waits for nothing.
let insisted = false;
let connected = true;
let drawn = true;

export const isPast = () => view().classList.contains("past");

// Why updates should wait, if the reader is in the middle of something that they would move.
function hold() {
  const selection = getSelection();
  if (!selection.isCollapsed && view().contains(selection.anchorNode)) return "Paused while text is selected";
  return view().querySelector("td details[open]") ? "Paused while a row is open" : "";
}

const isHeld = () => isPointerHoldActive() || hold() !== "";

// Removes the view of something that no longer exists, and keeps the notice that says why.
export function closeView() {
  url = undefined;
  wanted = false;
  if (view().contains(notice)) view().before(notice);
  view().replaceChildren();
}

function showStatus() {
  const stale = !connected || !drawn;
  document.body.classList.toggle("stale", stale);
  if (status) status.textContent = stale ? "Not connected: this page is stale" : wanted ? hold() : "";
}

// When what has the focus moves or goes, some browsers drop the focus and others scroll after it.
function holdStill() {
  const focused = document.activeElement;
  if (!view().contains(focused)) return () => {};
  const place = () => Math.round(focused.getBoundingClientRect().top);
  const [top, before] = [scrollY, place()];
  const neighbours = focused.closest(".actions, .replay");
  return () => {
    const stays = focused.isConnected && focused.checkVisibility({ visibilityProperty: true });
    const heir = stays ? focused : neighbours?.querySelector("#scrub, :scope > details > summary, :scope > form button");
    if (document.activeElement !== heir) heir?.focus({ preventScroll: true });
    if (!stays) guardFocusedButton(heir);
    if (scrollY !== top && !(stays && place() === before)) scrollTo({ top });
  };
}

// A page that grows above its end keeps that in sight, unless the reader has scrolled away.
function followEnd() {
  const end = view().querySelector("[data-end]");
  const was = end?.getBoundingClientRect().top;
  if (!(was < innerHeight)) return () => {};
  return () => {
    const { top, bottom } = end.getBoundingClientRect();
    scrollBy(0, Math.max(0, Math.min(top - was, bottom - innerHeight)));
  };
}

// For what changes without an event, such as an answer that is being written.
let busyTimer = null;
function pollIfBusy() {
  clearTimeout(busyTimer);
  const busy = view().querySelector("[data-busy]");
  if (busy) busyTimer = setTimeout(update, Number(busy.dataset.busy) || BUSY_POLL_MS);
}

async function draw(insisting) {
  const source = view();
  const listening = new AbortController();
  let restore = null;
  const beforeSwap = (event) => {
    const { status } = event.detail.ctx.response;
    // A form may have removed the page's subject. Reloading would discard that form's result.
    if (status === 404 && (isSubmitting() || notice.hasChildNodes())) closeView();
    if (!url) return event.preventDefault();
    // The server is there, but will no longer show this page. Loading it afresh says why.
    if (status >= 400 && status < 500) location.replace(url);
    if (event.target !== source || status >= 400) return;
    restore = [holdStill(), followEnd()];
    // The reader may have begun something while the request was out.
    if (!insisting && isHeld()) {
      wanted = true;
      event.preventDefault();
    }
  };
  source.addEventListener("htmx:before:swap", beforeSwap, { signal: listening.signal });
  await htmx.ajax("GET", url, { source, target: source, select: "#view", swap: "outerMorph" });
  listening.abort();
  drawn = restore !== null || !url;
  restore?.forEach((it) => it());
  dispatchEvent(new Event("drawn"));
  pollIfBusy();
}

// One request at a time. Whatever is asked for meanwhile becomes the one after it.
async function drain() {
  while (wanted && !document.hidden && (insisted || !isHeld())) {
    const insisting = insisted;
    wanted = insisted = false;
    await draw(insisting);
    showStatus();
  }
  drawing = null;
  showStatus();
}

function update() {
  if (!url) return;
  wanted = true;
  return (drawing ??= Promise.resolve().then(drain));
}

export function refresh() {
  insisted = true;
  return update();
}

// Change the query, in the address bar too. A null removes a parameter.
export function show(changes, { push = false } = {}) {
  const next = new URL(url, location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.searchParams.set(name, value);
    else next.searchParams.delete(name);
  }
  url = next.pathname + next.search.replaceAll("%3A", ":");
  if (push) history.pushState(null, "", url);
  updateAddress();
  return refresh();
}

// Browsers refuse a page that rewrites its address many times a second.
let addressTimer = null;
function updateAddress() {
  addressTimer ??= setTimeout(() => {
    addressTimer = null;
    history.replaceState(null, "", url);
  }, 350);
}

function listen() {
  const script = new URL("stream.js", import.meta.url);
  // A browser gives a host six connections over HTTP/1.1, so its tabs share one stream.
  const channel = window.SharedWorker ? new SharedWorker(script).port : new Worker(script);
  channel.onmessage = ({ data }) => {
    connected = data.connected;
    // A refused stream may mean that the login has ended, which asking for the page finds out.
    if (data.refused || (connected && (!isPast() || !drawn))) update();
    showStatus();
  };
  addEventListener("pagehide", () => channel.postMessage("leave"));
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

if (url) {
  // After a form post, reloading should not post it again.
  history.replaceState(null, "", url);
  listen();
  for (const event of ["visibilitychange", "selectionchange", "toggle", "pointerholdend"]) {
    document.addEventListener(event, () => wanted && update(), { capture: true });
  }
  addEventListener("popstate", () => {
    url = location.pathname + location.search;
    // Drawing leaves a focused input as it is.
    document.activeElement.blur();
    addEventListener("drawn", () => view().querySelectorAll("input").forEach((it) => (it.value = it.defaultValue)), { once: true });
    refresh();
  });
  addEventListener("input", ({ target }) => {
    if (target.dataset.filter) show({ [target.dataset.filter]: target.value, offset: null });
  });
}
