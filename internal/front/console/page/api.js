// Calls to the admin API, with the key of whoever is logged in, and the hooks that pages ask through.
import { useEffect, useEvent, useRef, useState } from "./dom.js";

// The key is in sessionStorage: it belongs to this tab and this origin, port included.
export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (secret) => sessionStorage.setItem("key", secret),
  forget: () => sessionStorage.removeItem("key"),
};

const answerTimeout = 60_000;

// An Unreachable means that no answer came, so a change may or may not have been made.
export class Unreachable extends Error {}

// A Refusal is the gate's own error, with its HTTP status and its code.
export class Refusal extends Error {
  constructor(status, { code, message }) {
    super(message);
    Object.assign(this, { status, code });
  }
}

// request returns the text of the gate's answer, or throws an Unreachable or a Refusal.
export async function request(path, { signal, ...options }) {
  const limit = AbortSignal.any([AbortSignal.timeout(answerTimeout), signal].filter(Boolean));
  let response, text;
  try {
    response = await fetch(path, { ...options, signal: limit });
    text = await response.text();
  } catch {
    throw new Unreachable("The gate did not answer.");
  }
  if (response.ok) return text;
  const said = response.headers.get("Content-Type")?.includes("json") && JSON.parse(text);
  // Some proxies answer in JSON too, but the gate names each of its failures with a code.
  if (!said?.message || (response.status >= 500 && typeof said.code !== "string")) throw new Unreachable(`A proxy answered ${response.status} in the gate's place.`);
  throw new Refusal(response.status, said);
}

const send = (method, path, body, signal) =>
  request(path, { method, headers: { Authorization: `Bearer ${key.get()}` }, body: JSON.stringify(body), signal });

// failed has the frame check at once a login that the gate did not know.
function failed(error) {
  if (error.status === 401) dispatchEvent(new Event("unauthenticated"));
  return { error };
}

export const call = async (...args) => JSON.parse(await send(...args));

// lines is like call, for an answer in JSON Lines.
export const lines = async (...args) => (await send(...args)).split("\n").filter(Boolean).map((line) => JSON.parse(line));

// useQuery returns what load resolves to. It loads again when deps change, when refresh is called and, if given, every so many milliseconds.
// The data of other deps is never returned. While the gate is unreachable the last data stays, the frame says so, and the load is tried again.
export function useQuery(load, deps, { every } = {}) {
  const question = JSON.stringify(deps);
  const [result, setResult] = useState({});
  const latest = useRef({});
  latest.current.load = load;
  // A load that began during an outage may never be answered.
  useEvent("recovered", () => (latest.current.loading || unanswered.has(latest)) && latest.current.refresh?.());
  useEffect(() => {
    let running, timer;
    async function refresh() {
      running?.abort();
      clearTimeout(timer);
      const { signal } = (running = new AbortController());
      const since = new Date();
      latest.current.loading = true;
      const outcome = await latest.current.load(signal).then((data) => ({ data }), failed);
      if (signal.aborted) return;
      latest.current.loading = false;
      const unreachable = outcome.error instanceof Unreachable;
      const recovered = !unreachable && unanswered.has(latest);
      setUnanswered(latest, unreachable && { since, cause: outcome.error.message });
      if (!unreachable) setResult({ question, ...outcome });
      if (recovered) dispatchEvent(new Event("recovered"));
      if (every || unreachable) timer = setTimeout(refresh, every ?? 2000);
    }
    latest.current.refresh = refresh;
    refresh();
    return () => {
      running.abort();
      clearTimeout(timer);
      latest.current.refresh = undefined;
    };
  }, [question, every]);
  useEffect(() => () => setUnanswered(latest), []);
  const { data, error } = result.question === question ? result : {};
  return { data, error, refresh: () => latest.current.refresh?.() };
}

// useAction runs a change, one at a time: run does nothing while an earlier run is under way.
export function useAction(act) {
  const [state, setState] = useState({ busy: false });
  const running = useRef(false);
  async function run(...args) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    const { error } = await act(...args).then(() => ({}), failed);
    running.current = false;
    setState({ busy: false, error });
  }
  return { run, ...state };
}

// The queries whose last load got no answer, each with the time and the cause of its first failure.
const unanswered = new Map();

function setUnanswered(query, outage) {
  if (unanswered.has(query) === Boolean(outage)) return;
  if (outage) unanswered.set(query, outage);
  else unanswered.delete(query);
  dispatchEvent(new Event("outage"));
}

// useOutage returns { since, cause } while something on the page could not be brought up to date.
export function useOutage() {
  const oldest = () => [...unanswered.values()].sort((a, b) => a.since - b.since)[0];
  const [outage, setOutage] = useState(oldest);
  useEvent("outage", () => setOutage(oldest()));
  return outage;
}

// useConnection returns whether the gate answers.
export const useConnection = () => !useOutage();
