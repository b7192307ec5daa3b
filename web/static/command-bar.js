// Cmd/Ctrl+K. The server finds and draws the results; this moves among them.
const bar = document.getElementById("command-bar");
const input = bar?.querySelector("input");
const options = () => [...bar.querySelectorAll("a[role=option]")];
const chosen = () => bar.querySelector("[aria-selected=true]");

// Enter was pressed before the results for what had been typed were in.
let waiting = false;
let entered = false;

function choose(option) {
  for (const other of options()) other.ariaSelected = String(other === option);
  if (option) input.setAttribute("aria-activedescendant", option.id);
  else input.removeAttribute("aria-activedescendant");
  option?.scrollIntoView({ block: "nearest" });
}

function open() {
  bar.showModal();
  input.select();
  htmx.trigger(input, "opened");
}

function onKey(event) {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  // While Chinese or Japanese is being composed, these keys belong to the input method.
  if (event.isComposing) return;
  if (move) choose(options().at((options().indexOf(chosen()) + move) % options().length));
  else if (event.key === "Enter" && waiting) entered = true;
  else if (event.key === "Enter") chosen()?.click();
  else if (event.key === "Escape") bar.close();
  else return;
  event.preventDefault();
}

if (bar) {
  const button = document.querySelector("[data-command-bar]");
  if (navigator.platform.startsWith("Mac")) button.querySelector("kbd").textContent = "⌘K";
  button.addEventListener("click", open);
  addEventListener("keydown", (event) => {
    if (event.key?.toLowerCase() !== "k" || !(event.metaKey || event.ctrlKey)) return;
    event.preventDefault();
    if (bar.open) bar.close();
    else open();
  });
  bar.addEventListener("keydown", onKey);
  input.addEventListener("input", () => ([waiting, entered] = [true, false]));
  input.addEventListener("htmx:after:swap", ({ detail }) => {
    choose(options()[0]);
    waiting = new URL(detail.ctx.request.action, location).searchParams.get("q") !== input.value;
    if (entered && !waiting) chosen()?.click();
  });
}
