// A one-time link's code is in the fragment. It is spent only by a click, since some link previewers run scripts.
"use strict";

function takeCode() {
  if (!location.hash) return;
  const form = document.getElementById("by-link");
  form.elements.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  document.getElementById("by-token").hidden = true;
  form.hidden = false;
  form.querySelector("button").focus();
}

window.addEventListener("hashchange", takeCode);
takeCode();
