// The import page. The file is sent as the body: once for a preview, and again when the operator agrees to it.
"use strict";

const upload = document.getElementById("upload");

async function sendFile(options) {
  const summary = document.getElementById("summary");
  const area = document.getElementById("upload-area");
  const query = new URLSearchParams([...new FormData(upload), ...options]);
  const wait = (isWaiting) => {
    // Nothing can be changed or sent twice meanwhile, so a preview is always of the file that is chosen.
    for (const control of area.querySelectorAll("input, select, button")) control.disabled = isWaiting;
    document.getElementById("upload-wait").hidden = !isWaiting;
  };
  const [file] = upload.elements.file.files;
  wait(true);
  try {
    const reply = await fetch(`/upload?${query}`, { method: "POST", body: file, headers: { "X-CSRF-Token": csrfToken } });
    const text = await reply.text();
    if (reply.ok) htmx.swap(summary, text, { swapStyle: "innerHTML" });
    else showIn(summary, describeFailure(reply.status, reply.headers.get("Content-Type"), text));
  } catch {
    // A browser will not send a file that has been saved since it was chosen, as one is after fixing its rows.
    const isReadable = await file.slice(0, 1).arrayBuffer().then(Boolean, () => false);
    if (!isReadable) {
      upload.elements.file.value = "";
      summary.replaceChildren();
    }
    showIn(summary, isReadable ? describeFailure(0) : upload.dataset.changed);
  }
  wait(false);
  summary.focus();
}

if (upload) {
  upload.addEventListener("input", () => document.getElementById("summary").replaceChildren());
  document.getElementById("upload-area").addEventListener("submit", (event) => {
    event.preventDefault();
    sendFile(event.target === upload ? [["dry_run", "true"]] : new FormData(event.target));
  });
}
