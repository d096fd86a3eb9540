// The address of a view is #page?name=value. A fragment reaches no server, proxy log or link preview.
import { useEffect, useState } from "./dom.js";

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

function currentRoute() {
  const [page, ...query] = location.hash.slice(1).split("?");
  return { page, params: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = () => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
