import { jsonAttribute } from "./dom";

/** Carries a preview's news to the form's fields, which are never swapped, so that nothing typed is lost. */
export function annotateForm(preview: Element): void {
  const form = preview.closest("form");
  const news = preview.querySelector("[data-asks]");
  if (!form || !news) return;
  const asks = jsonAttribute<string[] | null>(news, "data-asks") || [];
  const found = jsonAttribute<Record<string, string | null> | null>(news, "data-found") || {};
  for (const field of form.querySelectorAll<HTMLInputElement>(".form-control, .form-select")) {
    field.placeholder = field.title = found[field.name] ?? "";
    field.classList.toggle("asked", asks.includes(field.name));
    const fold = field.closest("details");
    if (fold && asks.includes(field.name)) fold.open = true;
  }
  // An earlier job's failure is old news once the preview has stated the same problem.
  const problem = preview.querySelector(".failure")?.textContent;
  const earlier = document.getElementById("earlier-failure");
  if (problem && earlier?.textContent?.includes(problem)) earlier.remove();
}

/** A button under a preview's question sets the field that answers it, which may be out of sight. */
export function answer({ target }: Event): void {
  if (!(target instanceof HTMLButtonElement && target.dataset.answers)) return;
  const field = document.getElementById(target.dataset.answers) as HTMLSelectElement;
  field.value = target.value;
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

/** A link to a saved mapping takes along what its form holds at the moment of the click. */
export function keepTyped({ target }: Event): void {
  const form = target instanceof HTMLAnchorElement && target.dataset.mapping && target.closest("form");
  if (!form) return;
  const filled = [...new FormData(form)].filter(([name, value]) => value && name !== "csrfmiddlewaretoken");
  target.search = String(new URLSearchParams([["mapping", target.dataset.mapping], ...filled] as string[][]));
}
