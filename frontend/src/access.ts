import { element, part } from "./dom";

export function isSignIn(url: string): boolean {
  return new URL(url).pathname === "/sign-in/";
}

/**
 * For a request or a socket that was refused: asks whether the page itself may still be seen, and if not, says so in
 * its place. That also ends its polling. A server that does not answer has ended nothing.
 */
export async function checkAccess(): Promise<void> {
  const response = await fetch(location.href, { method: "HEAD", cache: "no-store" }).catch(() => null);
  if (response && isSignIn(response.url)) {
    show("Your session has ended", "You were signed out, here or elsewhere.", "Sign in", response.url);
  } else if (response && [403, 404].includes(response.status)) {
    const why = "You were removed from its project or your role changed, or what it showed was deleted or moved.";
    show("Your access to this page has ended", why, "Go to your project", "/");
  }
}

function show(heading: string, explanation: string, action: string, href: string): void {
  const notice = element(
    "div",
    "card empty",
    element("h1", "empty-title", heading),
    element("p", "empty-subtitle text-secondary", explanation),
    element("div", "empty-action", Object.assign(element("a", "btn btn-primary", action), { href })),
  );
  notice.role = "alert";
  Object.assign(part(document, "main"), { className: "narrow" }).replaceChildren(notice);
}
