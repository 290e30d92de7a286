// Swipe gestures and arrow keys. Each one clicks a button on the page.

const log = document.getElementById("log");
const input = document.getElementById("composer").elements.content;

// Applies only to the last message, because an accidental switch in an older one would change memory.
function switchVersion(isForward) {
  const buttonSelector = isForward ? "[data-next]:enabled, [data-regenerate]" : "[data-previous]";
  log.querySelector(".message.assistant:last-child")?.querySelector(buttonSelector)?.click();
}

input.addEventListener("keydown", (event) => {
  if (input.value || event.repeat || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (event.key === "ArrowLeft" || event.key === "ArrowRight") switchVersion(event.key === "ArrowRight");
  if (event.key === "ArrowUp") [...log.querySelectorAll(".user [data-edit]")].at(-1)?.click();
});

let startTouch = null;

function onTouchStart({ touches, target }) {
  const isSwipeable = touches.length === 1 && target.closest(".message:last-child > .prose") && !target.closest("pre, table");
  startTouch = isSwipeable && visualViewport.scale < 1.05 ? touches[0] : null;
}

function onTouchEnd({ changedTouches: [endTouch] }) {
  if (!startTouch || !getSelection().isCollapsed) return;
  const [deltaX, deltaY] = [endTouch.clientX - startTouch.clientX, endTouch.clientY - startTouch.clientY];
  if (Math.abs(deltaX) > 60 && Math.abs(deltaX) > 2 * Math.abs(deltaY)) switchVersion(deltaX < 0);
}

log.addEventListener("touchstart", onTouchStart, { passive: true });
log.addEventListener("touchend", onTouchEnd);
