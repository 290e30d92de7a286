// Enhances rendered messages: copy buttons, syntax highlighting, formulas and, in role-play, highlighted dialogue.

const log = document.getElementById("log");
const SPEECH_PATTERN = /"[^"]+"|“[^“”]+”|„[^„“]+“|«[^«»]+»|「[^「」]+」/g;
const speechHighlight = window.Highlight && log.matches(".role-play") ? new Highlight() : null;
if (speechHighlight) CSS.highlights.set("speech", speechHighlight);

// A quotation can span inline elements, so it is matched in `textContent` and its offsets are mapped to text nodes.
function highlightSpeech(paragraph) {
  const walker = document.createTreeWalker(paragraph, NodeFilter.SHOW_TEXT);
  let [node, nodeStart] = [walker.nextNode(), 0];
  const findBoundary = (offset) => {
    for (; offset > nodeStart + node.length; node = walker.nextNode()) nodeStart += node.length;
    return [node, offset - nodeStart];
  };
  for (const { 0: quotation, index } of paragraph.textContent.matchAll(SPEECH_PATTERN)) {
    const [startContainer, startOffset] = findBoundary(index);
    const [endContainer, endOffset] = findBoundary(index + quotation.length);
    speechHighlight.add(new StaticRange({ startContainer, startOffset, endContainer, endOffset }));
  }
}

function addCopyButton(code) {
  const wrapper = Object.assign(document.createElement("div"), { className: "code" });
  const button = Object.assign(document.createElement("button"), { className: "quiet small", textContent: "Copy code" });
  button.dataset.copy = code.textContent;
  code.replaceWith(wrapper);
  wrapper.append(code, button);
}

function enhanceElement(element) {
  element.querySelectorAll(".message:not(.streaming) .prose :not(.code) > pre, .message:not(.streaming) .prose > pre").forEach(addCopyButton);
  if (!speechHighlight) return;
  for (const paragraph of [element, ...element.querySelectorAll("p")]) {
    if (paragraph.matches(".message:not(.hidden) > .prose p")) highlightSpeech(paragraph);
  }
}

// Only code and formulas are copied from the response: the text may have the focus, or show another version by now.
const TYPESET_SELECTOR = ".prose :is(pre > code, .formula)";
const getSourceText = (element) => element?.title || element?.textContent;

log.addEventListener("htmx:afterOnLoad", ({ target, detail }) => {
  if (!target.matches(".prose")) return;
  const response = Object.assign(document.createElement("template"), { innerHTML: detail.xhr.responseText });
  const typesetElements = response.content.querySelectorAll(TYPESET_SELECTOR);
  target.querySelectorAll(TYPESET_SELECTOR).forEach((plainElement, index) => {
    if (getSourceText(typesetElements[index]) === getSourceText(plainElement)) plainElement.replaceChildren(...typesetElements[index].childNodes);
  });
});

new MutationObserver((records) => {
  for (const range of speechHighlight ?? []) if (!range.startContainer.isConnected) speechHighlight.delete(range);
  for (const { addedNodes } of records) for (const node of addedNodes) if (node.tagName) enhanceElement(node);
}).observe(log, { childList: true, subtree: true });
enhanceElement(log);
