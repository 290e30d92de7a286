// Sends messages and renders streaming replies. htmx handles the rest of the chat page.

import { readEvents } from "../events.js";
import { SERVER_UNREACHABLE_MESSAGE, parseErrorMessage, showToast } from "../pages.js";
import { beginSend, confirmSend, deleteStoredDraft, setDraft } from "./composer_draft.js";
import "./prose.js";
import { keepScrolledToEnd, scrollToEnd } from "./scrolling.js";
import "./shortcuts.js";

const log = document.getElementById("log");
const composer = document.getElementById("composer");
const input = composer.elements.content;
const liveRegion = document.getElementById("spoken");
const coarsePointer = matchMedia("(pointer: coarse)");

let abortController = null; // Stop aborts the request, and the server then keeps the partial text.
let streamingMessage = null;

// On a touch screen, focusing would open the keyboard over the messages.
const focusInput = () => coarsePointer.matches || input.focus({ preventScroll: true });

// Replaces the element that has the same id as each element of `html`, or appends it to the log. Returns the first.
function upsertElements(html) {
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  const elements = [...template.content.children];
  for (const element of elements) {
    const existing = document.getElementById(element.id);
    if (existing) existing.replaceWith(element);
    else {
      // The server deletes an empty failed or stopped reply when a new message is appended.
      log.querySelector(".welcome, .message.blank:is(.failed, .stopped):last-child")?.remove();
      log.append(element);
    }
    htmx.process(element);
  }
  return elements[0];
}

const eventHandlers = {
  chat({ url, html }) {
    deleteStoredDraft();
    history.replaceState(null, "", url);
    upsertElements(html);
  },
  sent({ html }, submittedText) {
    confirmSend(submittedText);
    upsertElements(html);
    scrollToEnd();
    htmx.trigger(document.body, "chat-changed");
  },
  repeated({ url }, submittedText) {
    confirmSend(submittedText);
    location.assign(url);
  },
  began({ html }) {
    keepScrolledToEnd(() => (streamingMessage = upsertElements(html)));
    composer.classList.add("stoppable");
    liveRegion.textContent = `${streamingMessage.querySelector("strong").textContent} is writing`;
  },
  delta({ text }) {
    let lastBlock = streamingMessage.querySelector(".prose");
    while (lastBlock.lastElementChild?.matches("p, ul, ol, li, pre, pre > code, blockquote")) lastBlock = lastBlock.lastElementChild;
    keepScrolledToEnd(() => lastBlock.append(text));
  },
  rendered({ html }) {
    keepScrolledToEnd(() => (streamingMessage.querySelector(".prose").innerHTML = html));
  },
  // Calls run one at a time, so a step replaces the running one or follows the others.
  step({ html }) {
    const steps = streamingMessage.querySelector(".tool-steps");
    keepScrolledToEnd(() => {
      steps.querySelector(".running")?.remove();
      steps.insertAdjacentHTML("beforeend", html);
    });
    liveRegion.textContent = steps.lastElementChild.textContent;
  },
  ended({ html, error }) {
    keepScrolledToEnd(() => (streamingMessage = html ? upsertElements(html) : streamingMessage?.remove()));
    if (error && !streamingMessage?.querySelector(".error")) showToast(error);
    liveRegion.textContent = error || streamingMessage?.querySelector(".prose").textContent;
    streamingMessage = null;
  },
  // Appends only, which preserves the cursor and any text typed during the stream.
  draft({ text }) {
    const isCursorAtEnd = input.selectionStart === input.value.length;
    input.setRangeText(text, input.value.length, input.value.length, isCursorAtEnd ? "end" : "preserve");
    if (isCursorAtEnd) input.scrollTop = input.scrollHeight;
    setDraft(input.value);
  },
  error: ({ error }) => showToast(error),
};

async function streamGeneration(url, sendKey = "") {
  if (abortController) return;
  abortController = new AbortController();
  composer.classList.add("waiting");
  const submittedText = input.value;
  const body = new URLSearchParams(new FormData(composer));
  body.delete("idempotency_key"); // The form is reused after submission, so each message needs its own key.
  body.set("key", sendKey);
  try {
    const response = await fetch(url, { method: "POST", body, headers: { "HX-Request": "true" }, signal: abortController.signal });
    if (!response.ok) return showToast(parseErrorMessage(await response.text()));
    for await (const [name, data] of readEvents(response)) eventHandlers[name](data, submittedText);
  } catch (error) {
    if (error.name !== "AbortError") showToast(SERVER_UNREACHABLE_MESSAGE);
  } finally {
    if (streamingMessage) pollStoredMessage(streamingMessage);
    abortController = streamingMessage = null;
    composer.classList.remove("waiting", "stoppable");
    htmx.trigger(document.body, "chat-changed");
  }
}

// After Stop or a lost connection, polls the server for the reply's final state.
function pollStoredMessage(message) {
  message.querySelector("p.row > .busy").textContent = "Stopping";
  const poller = document.createElement("span");
  poller.setAttribute("hx-get", message.dataset.url);
  poller.setAttribute("hx-trigger", "load delay:150ms, every 5s");
  message.append(poller);
  htmx.process(poller);
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  focusInput();
  if (abortController || !input.value.trim()) return;
  streamGeneration(document.getElementById("controls").dataset.send, beginSend(input.value));
});

input.addEventListener("keydown", (event) => {
  // On a touch screen Enter must insert a newline, and in an IME it confirms a candidate.
  const isSubmitKey = event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
  if (!isSubmitKey || coarsePointer.matches) return;
  event.preventDefault();
  composer.requestSubmit();
});

async function draftUserMessage(url) {
  if (abortController) return;
  const placeholder = input.placeholder;
  liveRegion.textContent = input.placeholder = "Writing for you…";
  composer.classList.add("stoppable");
  await streamGeneration(url);
  input.placeholder = placeholder;
  liveRegion.textContent = input.value;
}

document.addEventListener("click", (event) => {
  // The second click of a double click on Send must not activate Stop.
  if (event.target.closest("#stop") && event.detail < 2) abortController?.abort();
  if (event.target.closest("#stop, .ask, #impersonate")) focusInput();
  if (event.target.closest("#rename [data-cancel]")) document.getElementById("rename").replaceChildren();
  const button = event.target.closest("[data-generate]");
  if (button) (button.id === "impersonate" ? draftUserMessage : streamGeneration)(button.dataset.generate);
});

// "Save and regenerate": the server has stored the edit, and sends the URL that regenerates the reply.
document.addEventListener("regenerate", (event) => streamGeneration(event.detail.url));

if (!log.dataset.linked) focusInput();
