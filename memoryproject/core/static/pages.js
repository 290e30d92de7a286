// Behaviour that pages enable through data attributes, because the CSP forbids inline scripts.

import "./drafts.js";
import "./focus.js";
import "./idempotency.js";

export function showToast(text, level = "error") {
  if ([...document.querySelectorAll(".toast")].some((element) => element.textContent === text)) return;
  const toastElement = Object.assign(document.createElement("p"), { className: `toast ${level}`, textContent: text });
  document.getElementById("toasts").append(toastElement);
}

export function parseErrorMessage(body) {
  try {
    return JSON.parse(body).error;
  } catch {
    return "The server failed. Try again.";
  }
}

export const SERVER_UNREACHABLE_MESSAGE = "The server does not answer. Check that it is running, then try again.";

// Returns the text at the data-confirm-details URL, which counts what else the action deletes.
async function fetchDetails(element) {
  if (!element.dataset.confirmDetails) return "";
  const response = await fetch(element.dataset.confirmDetails).catch(() => null);
  return response?.ok ? response.text() : "";
}

function requestConfirmation(question, button, element) {
  const dialog = document.getElementById("confirm");
  const text = document.createTextNode(question);
  dialog.querySelector("p").replaceChildren(text);
  fetchDetails(element).then((details) => text.appendData(` ${details}`.trimEnd()));
  dialog.querySelector(".danger").textContent = button?.textContent.trim() || "Yes";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

// data-confirm on a form, or hx-confirm on anything: show a confirmation dialog before submitting.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.confirm || form.dataset.confirmed) return;
  event.preventDefault();
  if (!(await requestConfirmation(form.dataset.confirm, event.submitter, form))) return;
  form.dataset.confirmed = "yes";
  form.requestSubmit(event.submitter);
  delete form.dataset.confirmed;
});

document.addEventListener("htmx:confirm", async (event) => {
  const { question, elt, issueRequest } = event.detail;
  if (!question) return;
  event.preventDefault();
  if (await requestConfirmation(question, elt.closest("button") ?? elt.querySelector("button"), elt)) issueRequest(true);
});

// A stale form keeps its text and gets the current revision, so that saving again replaces the other change.
document.addEventListener("htmx:responseError", ({ detail: { elt, xhr } }) => {
  const [input, revision] = [elt.closest("form")?.elements.revision, xhr.getResponseHeader("Form-Revision")];
  if (input && revision) input.value = revision;
});
document.addEventListener("htmx:responseError", (event) => showToast(parseErrorMessage(event.detail.xhr.responseText)));
document.addEventListener("htmx:sendError", () => showToast(SERVER_UNREACHABLE_MESSAGE));
document.addEventListener("animationend", (event) => event.target.matches(".toast") && event.target.remove());

// A phone usually reaches this server over plain HTTP, where browsers hide navigator.clipboard.
function copyWithoutHttps(text) {
  const setClipboardData = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setClipboardData, { once: true });
  document.execCommand("copy");
}

document.addEventListener("click", async (event) => {
  event.target.closest(".toast")?.remove();
  const copyButton = event.target.closest("[data-copy]");
  if (!copyButton) return;
  if (navigator.clipboard) await navigator.clipboard.writeText(copyButton.dataset.copy);
  else copyWithoutHttps(copyButton.dataset.copy);
  showToast("Copied.", "success");
});

// In a form, Ctrl+Enter submits and Esc presses its data-cancel button.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (event.key === "Escape" && !event.isComposing) event.target.form?.querySelector("[data-cancel]")?.click();
});

// data-unsaved on a form: once something in it has changed, the browser asks before leaving the page.
let hasUnsavedChanges = false;
document.addEventListener("input", (event) => (hasUnsavedChanges ||= Boolean(event.target.closest("[data-unsaved]"))));
addEventListener("submit", (event) => (hasUnsavedChanges &&= event.defaultPrevented || event.target.method === "dialog"));
addEventListener("beforeunload", (event) => hasUnsavedChanges && event.preventDefault());

// The theme is stored in a cookie, so that the server can render it. Selecting the system's theme clears the override.
document.getElementById("theme")?.addEventListener("click", () => {
  const scheme = document.querySelector("meta[name=color-scheme]");
  const oppositeScheme = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  const selectedScheme = scheme.content === oppositeScheme ? "" : oppositeScheme;
  scheme.content = selectedScheme || "light dark";
  document.cookie = `memoryproject_theme=${selectedScheme}; path=/; max-age=31536000; samesite=lax`;
});

// On a phone tabs and chips scroll sideways, and the current one may be outside the viewport.
for (const tab of document.querySelectorAll(":is(.tabs, .chips) > [aria-current]:not([aria-current=false])")) {
  tab.parentNode.scrollTo(tab.offsetLeft - (innerWidth - tab.offsetWidth) / 2, 0);
}

// data-drop on a form: files dropped anywhere on the page, or chosen, are submitted at once.
const getDropForm = () => document.querySelector("form[data-drop]");
document.addEventListener("dragover", (event) => {
  if (getDropForm() && event.dataTransfer.types.includes("Files")) event.preventDefault();
});
document.addEventListener("drop", (event) => {
  if (!getDropForm() || !event.dataTransfer.files.length) return;
  event.preventDefault();
  getDropForm().querySelector("[type=file]").files = event.dataTransfer.files;
  getDropForm().requestSubmit();
});
document.addEventListener("change", (event) => {
  if (event.target.matches("form[data-drop] [type=file]")) event.target.form.requestSubmit();
});

for (const input of document.querySelectorAll("[data-local-zone]")) {
  input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
