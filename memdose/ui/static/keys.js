// Keyboard shortcuts and the count of selected items. Every action also works without this script.
"use strict";

const items = [...document.querySelectorAll("[data-item]")];
const boxes = [...document.querySelectorAll("[data-item] input[form=selection]")];
const selectAll = document.querySelector("#select-all");
const current = () => document.activeElement.closest("[data-item]");

function showSelection() {
  if (!selectAll) return;
  const count = boxes.filter((box) => box.checked).length;
  document.querySelector("#selected").textContent = count ? `${count} selected` : "Select all";
  selectAll.checked = count === boxes.length;
  selectAll.indeterminate = count > 0 && count < boxes.length;
  for (const button of document.querySelectorAll("#selection button")) button.disabled = !count;
}

function moveTo(index) {
  const item = items[Math.max(0, Math.min(index, items.length - 1))];
  item?.focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
}

function press(key) {
  const item = current();
  const box = item?.querySelector("input[form=selection]");
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control) {
    // With nothing selected, an action is about the current item.
    if (control.disabled && box) box.click();
    control.matches("input") ? control.focus() : control.click();
  } else if (key === "j" || key === "k") {
    moveTo(item ? items.indexOf(item) + (key === "j" ? 1 : -1) : 0);
  } else if (key === "x" && box) {
    box.click();
  } else if (key === "Enter" && document.activeElement.matches("[data-item], [type=checkbox]")) {
    // Left to the browser, Enter on a checkbox would press the first button of its form.
    item?.querySelector("a.open").click();
  } else {
    return false;
  }
  return true;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("textarea, input:not([type=checkbox])")) return;
  // A key that is held down may move, but must not decide on one item after another.
  if (event.repeat && !"jk".includes(event.key)) return;
  if (press(event.key)) event.preventDefault();
});

document.addEventListener("change", (event) => {
  if (event.target === selectAll) for (const box of boxes) box.checked = selectAll.checked;
  showSelection();
});

// An action loads the page again. Go back to the item at which it was taken.
document.addEventListener("submit", () => sessionStorage.setItem("item", items.indexOf(current())));
window.addEventListener("pageshow", () => {
  const index = Number(sessionStorage.getItem("item") ?? -1);
  sessionStorage.removeItem("item");
  if (index >= 0 && document.querySelector("#notice")) moveTo(index);
  showSelection();
});
