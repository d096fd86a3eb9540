// The address of a view is #page?name=value. A fragment reaches no server, proxy log or link preview.
import { useEvent, useState } from "./dom.js";

// href returns a view's address, without the parameters that are empty.
export function href(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#${page}${query && `?${query}`}`;
}

// go shows a view. With replace, Back skips the view that it replaces.
export function go(page, params, { replace } = {}) {
  if (replace) location.replace(href(page, params));
  else location.assign(href(page, params));
}

// revise changes some of the view's parameters. It starts from the address, which a quick typist keeps ahead of what was last drawn.
export function revise(page, changes, options) {
  go(page, { ...currentRoute().params, ...changes }, options);
}

function currentRoute() {
  const [page, ...query] = location.hash.slice(1).split("?");
  return { page, params: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useEvent("hashchange", () => setRoute(currentRoute()));
  return route;
}

const linkLife = 10 * 60_000;

// keepAddress notes the view to come back to, since a link and a company login both replace the address.
// A link from a terminal opens in a new tab, so a view that waits for a login is noted for other tabs too.
export function keepAddress({ waitsForLogin }) {
  sessionStorage.setItem("address", location.hash);
  if (waitsForLogin && location.hash) localStorage.setItem("address", JSON.stringify({ hash: location.hash, until: Date.now() + linkLife }));
}

// restoreAddress replaces the address with the one that was kept, or with none.
export function restoreAddress() {
  const shared = JSON.parse(localStorage.getItem("address"));
  localStorage.removeItem("address");
  location.replace(sessionStorage.getItem("address") || (shared?.until > Date.now() ? shared.hash : "#"));
}
