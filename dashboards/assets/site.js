// What every page has: the theme, and a button to copy each command.
"use strict";

(() => {
  const THEME_KEY = "regress-theme";
  const COPIED_MILLISECONDS = 1500;
  const root = document.documentElement;

  // A browser may forbid storage. The theme then lasts for one page.
  function withStorage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  function setUpTheme(button) {
    const other = () => (root.dataset.theme === "dark" ? "light" : "dark");
    const label = () => (button.textContent = other() === "dark" ? "Dark" : "Light");
    button.addEventListener("click", () => {
      root.dataset.theme = other();
      withStorage((storage) => storage.setItem(THEME_KEY, root.dataset.theme));
      label();
    });
    label();
    button.hidden = false;
  }

  function addCopyButton(box) {
    const code = box.querySelector("code");
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(code.textContent);
        button.textContent = "Copied";
      } catch {
        // A site on plain HTTP has no clipboard.
        getSelection().selectAllChildren(code);
        button.textContent = "Selected";
      }
      setTimeout(() => (button.textContent = "Copy"), COPIED_MILLISECONDS);
    });
    box.append(button);
  }

  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? preferred;
  document.addEventListener("DOMContentLoaded", () => {
    setUpTheme(document.getElementById("theme"));
    document.querySelectorAll(".command").forEach(addCopyButton);
  });
})();
