import { jsonAttribute } from "./dom";

/** Puts away the fields that the chosen method or model does not read, but for one that says why it was refused. */
export function hideUnused(): void {
  for (const choice of document.querySelectorAll<HTMLSelectElement>("select[data-unused]")) {
    const unused = jsonAttribute<Record<string, string[]>>(choice, "data-unused");
    const prefix = choice.name.replace(/[^-]*$/, ""); // a schedule's steps share one form
    for (const name of new Set(Object.values(unused).flat())) {
      const field = choice.form?.elements.namedItem(prefix + name) as HTMLInputElement | null;
      const row = field?.closest<HTMLElement>(".mb-3");
      if (!field || !row) continue;
      row.hidden = Boolean(unused[choice.value]?.includes(name)) && !row.querySelector(".invalid-feedback");
      // A box that is not sent would count as unticked, where any other field takes its default.
      if (field.type !== "checkbox") field.disabled = Boolean(row.hidden);
      else if (row.hidden) field.checked = field.dataset.default === "true";
    }
  }
}
