// Manages the chat page's scroll position, so that DOM changes do not shift the visible text.

const log = document.getElementById("log");
const latestButton = document.getElementById("to-latest");
const scroller = document.scrollingElement;

const getDistanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - innerHeight;
export const scrollToEnd = () => scrollTo(0, scroller.scrollHeight);

export function keepScrolledToEnd(updateDom) {
  const isNearEnd = getDistanceToEnd() < 80;
  updateDom();
  if (isNearEnd) scrollToEnd();
}

function anchorScroll(getAnchor) {
  const top = getAnchor().getBoundingClientRect().top;
  requestAnimationFrame(() => scrollBy(0, getAnchor().getBoundingClientRect().top - top));
}

log.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
  if (target.matches(".later")) log.querySelector(".to-latest")?.remove();
  if (target.matches(".earlier")) {
    const firstMessage = target.nextElementSibling;
    anchorScroll(() => firstMessage);
  }
  // Formulas are taller after typesetting.
  if (target.matches(".prose")) {
    const nextElement = target.nextElementSibling;
    if (wasAtEnd) requestAnimationFrame(scrollToEnd);
    else if (target.getBoundingClientRect().top < 0) anchorScroll(() => nextElement);
  }
  // Versions differ in length, and the arrow buttons must stay under the pointer.
  if (detail.requestConfig.path.endsWith("/version")) anchorScroll(() => document.querySelector(`#${target.id} > footer`));
});

// A form or list that opens at the bottom of the viewport would be covered by the composer.
log.addEventListener("htmx:afterSettle", ({ target }) => {
  (target.closest(".remembered") ?? target.querySelector(":scope > form"))?.scrollIntoView({ block: "nearest" });
  const editor = target.querySelector(":scope > form textarea");
  editor?.setSelectionRange(editor.value.length, editor.value.length);
});

addEventListener("scroll", () => (latestButton.hidden = getDistanceToEnd() < innerHeight / 2));
latestButton.addEventListener("click", scrollToEnd);

// An on-screen keyboard or a growing composer shrinks the viewport, which would cover the last message.
let [wasAtEnd, viewportHeight] = [false, innerHeight];
addEventListener("scroll", () => innerHeight === viewportHeight && (wasAtEnd = getDistanceToEnd() < 5));
new ResizeObserver(handleResize).observe(document.getElementById("composer"));
addEventListener("resize", handleResize);

function handleResize() {
  viewportHeight = innerHeight;
  if (wasAtEnd) scrollToEnd();
}

history.scrollRestoration = "manual";
const linkedMessage = document.getElementById(log.dataset.linked ?? "");
linkedMessage?.classList.add("linked");
if (linkedMessage) linkedMessage.scrollIntoView();
else scrollToEnd();
