// Dialogs, refreshing, and saying so when the server cannot be reached.
"use strict";

const dialog = document.getElementById("dialog");
const trouble = document.getElementById("trouble");
const csrfToken = document.querySelector("meta[name=csrf]").content;
const isLive = (element) => element.hasAttribute("data-live");
let isSignedOut = false;
let toastTimer;

// A refresh leaves alone what the operator has typed, ticked or opened, and what a plot has drawn.
Idiomorph.defaults.callbacks.beforeNodeMorphed = (shown, fresh) => {
  if (shown.dataset?.plot && fresh.dataset?.plot) shown.dataset.plot = fresh.dataset.plot;
  return !shown.matches?.("[data-keep], [data-plot]");
};
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => name !== "open";

function toast(text) {
  const box = document.getElementById("toast");
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.textContent = ""), 6000);
}

// The status is 0 when there was no reply. A proxy's own error page is not ours to show.
function describeFailure(status, type, text) {
  isSignedOut ||= status === 401;
  if (isSignedOut) showTrouble(text);
  return status && type?.startsWith("text/plain") ? text : trouble.dataset.unreachable;
}

function showTrouble(text) {
  trouble.hidden = !text;
  trouble.querySelector("span").textContent = text;
  trouble.querySelector("a").hidden = !isSignedOut;
  document.body.classList.toggle("stale", Boolean(text));
}

function showIn(container, text) {
  container.querySelector(".unsent")?.remove();
  container.prepend(Object.assign(document.createElement("p"), { className: "notice bad unsent", role: "alert", textContent: text }));
}

document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["X-CSRF-Token"] = csrfToken));

document.addEventListener("htmx:beforeRequest", (event) => {
  if (isLive(event.detail.elt) && (document.hidden || isSignedOut)) event.preventDefault();
});

const failures = new Map();
document.addEventListener("htmx:afterRequest", ({ detail: { xhr, successful, requestConfig } }) => {
  const source = requestConfig.elt;
  const text = successful ? "" : describeFailure(xhr.status, xhr.getResponseHeader("Content-Type"), xhr.responseText);
  if (isLive(source)) {
    // The banners ask most often, so their success also clears the failure of a page that asks only after a change.
    if (source.id === "banners" && successful && failures.get("main")) htmx.trigger("#main", "retry");
    failures.set(source.id, text);
    if (!isSignedOut) showTrouble([...failures.values()].find(Boolean) ?? "");
  } else if (text && dialog.open) {
    showIn(dialog.querySelector(".body"), text);
  } else if (text) {
    toast(text);
  }
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target !== dialog) return;
  if (!dialog.children.length) return dialog.close();
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("[autofocus], input:not([type=hidden]), select, textarea")?.focus();
});

// It may hold a new token.
dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

document.addEventListener("changed", ({ detail }) => {
  if (detail.outcome) toast(document.getElementById("toast").dataset[detail.outcome]);
});

function showMenu(isOpen) {
  document.getElementById("menu-button").setAttribute("aria-expanded", document.body.classList.toggle("menu-open", isOpen));
  if (isOpen) document.querySelector("#menu nav a").focus();
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-close]")) dialog.close();
  if (target.matches("input.secret")) target.select();
  if (!target.closest("#menu")) showMenu(Boolean(target.closest("#menu-button")));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") showMenu(false);
  if (event.key === "/" && !dialog.open && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search").focus();
  }
});

document.addEventListener("change", ({ target }) => {
  if (!target.closest(".tick")) return;
  const boxes = [...document.querySelectorAll(".tick [name]")];
  if (target.id === "tick-all") for (const box of boxes) box.checked = target.checked;
  const count = boxes.filter((box) => box.checked).length;
  const label = document.getElementById("ticked");
  label.textContent = count ? label.dataset.some.replace("#", count) : label.dataset.none;
  document.getElementById("needs-ticks")?.toggleAttribute("disabled", !count);
});
