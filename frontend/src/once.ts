/** For a form whose answer shows a secret: a second click would make the browser drop that answer. */
export function submitOnce(): void {
  for (const form of document.querySelectorAll<HTMLFormElement>("form[data-once]")) {
    for (const button of form.querySelectorAll("button")) {
      form.addEventListener("submit", () => (button.disabled = true));
      addEventListener("pageshow", () => (button.disabled = false)); // Back may bring the page as it was left
    }
  }
}
