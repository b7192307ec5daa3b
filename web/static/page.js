// What every page does: the theme, the time zone, copying, and finishing a form.
import "./command-bar.js";
import "./replay.js";
import { closeView, refresh } from "./live.js";

const page = document.documentElement;
const notice = document.getElementById("notice");

function remember(name, value) {
  document.cookie = `mcpolly_${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

// The server draws all times, so it must know the reader's zone.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zone !== page.dataset.zone) {
  remember("zone", zone);
  refresh();
}

function switchTheme(button) {
  const themes = ["system", "light", "dark"];
  const theme = themes[(themes.indexOf(page.dataset.theme ?? "system") + 1) % themes.length];
  page.dataset.theme = theme;
  button.textContent = `Theme: ${theme}`;
  remember("theme", theme);
}

function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  // Unlike the clipboard API, this also works over plain HTTP.
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu.contains(except)) continue;
    if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
    menu.open = false;
  }
}

addEventListener("click", ({ target }) => {
  closeMenus(target);
  if (target.matches("[data-theme-switch]")) switchTheme(target);
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-dismiss]")) notice.replaceChildren();
});

addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(null));

addEventListener("keydown", (event) => {
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (!sends || !event.target.matches("[data-enter-submits]")) return;
  event.preventDefault();
  if (!event.repeat) event.target.form.requestSubmit();
});

function showNoReply(form) {
  notice.querySelector("#no-reply")?.remove();
  // A form inside the notice, such as Undo, has to stay for the retry.
  if (!notice.contains(form)) notice.replaceChildren();
  const message = "The server did not answer. Try again: the form takes effect only once.";
  notice.insertAdjacentHTML("afterbegin", `<p id="no-reply" class="refused" role="alert">${message}</p>`);
}

addEventListener("submissionend", ({ detail: { form, target, isAnswered } }) => {
  const isInNotice = target === notice || target === "#notice";
  if (!isAnswered) showNoReply(form);
  else if (!isInNotice) notice.replaceChildren();
  // A refused form keeps what was typed, and so does one whose result is still to be confirmed.
  if (!notice.querySelector(".refused")) {
    if (!notice.querySelector("form")) form.reset();
    closeMenus(null);
  }
  if (notice.querySelector("[data-closes-view]")) closeView();
  (notice.firstElementChild ?? target.firstElementChild)?.scrollIntoView({ block: "nearest" });
  refresh();
});
