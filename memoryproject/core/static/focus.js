// Keyboard navigation of menus, and focus restoration when the focused element is closed or replaced.

const getOpenMenu = () => document.querySelector("details.menu[open]");

function closeMenu(menu) {
  menu.open = false;
  menu.querySelector("summary").focus({ preventScroll: true });
}

// These handlers use the capture phase, so that a dialog opened from a menu returns focus to the menu's button.
function handleClick({ target }) {
  const menu = getOpenMenu();
  if (!menu) return;
  if (!menu.contains(target)) menu.open = false;
  else if (target.closest("a, button")) closeMenu(menu);
}

function handleKeydown(event) {
  const menu = getOpenMenu();
  if (!menu) return;
  if (event.key === "Escape") {
    event.stopPropagation();
    return closeMenu(menu);
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const items = [...menu.querySelectorAll("summary, a, button, input:not([type=hidden])")];
  items.at((items.indexOf(document.activeElement) + step) % items.length).focus();
}

function handleToggle({ target: menu }) {
  if (!menu.matches(".menu[open]")) return;
  const { top, bottom } = menu.getBoundingClientRect();
  menu.classList.toggle("upward", top > innerHeight - bottom);
}

document.addEventListener("click", handleClick, true);
document.addEventListener("keydown", handleKeydown, true);
document.addEventListener("toggle", handleToggle, true);

let lastFocused = null;
document.addEventListener("pointerdown", () => (lastFocused = null));
document.addEventListener("focusin", ({ target }) => {
  lastFocused = target;
  const menu = getOpenMenu();
  if (menu && !menu.contains(target)) menu.open = false;
});

const getAccessibleName = (control) => control.ariaLabel ?? control.textContent.trim();

// Returns the equivalent control inside the element that replaced `removedNode`, or else that element.
function findFocusTarget(record, removedNode) {
  const sibling = record.previousSibling;
  let container = document.getElementById(removedNode.id) ?? (sibling?.tagName ? sibling : sibling?.previousElementSibling) ?? record.target;
  while (!container.checkVisibility()) container = container.parentElement;
  const candidates = [...container.querySelectorAll(`${lastFocused.localName}:not(:disabled)`)];
  const matches = candidates.filter((control) => getAccessibleName(control) === getAccessibleName(lastFocused) && control.checkVisibility());
  if (matches.length === 1) return matches[0];
  if (container.tabIndex < 0) container.tabIndex = -1;
  return container;
}

new MutationObserver((records) => {
  if (!lastFocused || lastFocused.isConnected || document.activeElement !== document.body) return;
  for (const record of records) {
    const removedNode = [...record.removedNodes].find((node) => node.contains(lastFocused));
    if (removedNode && record.target.isConnected) return findFocusTarget(record, removedNode).focus({ preventScroll: true });
  }
}).observe(document.body, { childList: true, subtree: true });
