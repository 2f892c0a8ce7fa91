/** A new element. Strings become text nodes, so users' text stays text. */
export function element<Tag extends Exclude<keyof HTMLElementTagNameMap, "button">>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** A button that submits no form. One without a type would, and Enter in any field of that form could press it. */
export function button(className: string, textContent: string): HTMLButtonElement {
  return Object.assign(document.createElement("button"), { type: "button", className, textContent });
}

/** A descendant that the template is known to hold. */
export function part<Found extends HTMLElement = HTMLElement>(parent: ParentNode, selector: string): Found {
  const found = parent.querySelector<Found>(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return found;
}

export function jsonAttribute<Value>(holder: Element, name: string): Value {
  return JSON.parse(holder.getAttribute(name) ?? "null") as Value;
}

export async function fetched(url: string): Promise<Response> {
  const response = await fetch(url, { redirect: "error" });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

/** Keeps these in the address. An empty value takes its name out. */
export function remember(state: Record<string, string | undefined>): void {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(state)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(history.state, "", url);
}
