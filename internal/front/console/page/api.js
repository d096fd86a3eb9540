// Calls to the admin API, with the key of whoever is logged in, and the hooks that pages ask through.
import { useEffect, useRef, useState } from "./dom.js";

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

async function send(method, path, body, signal) {
  const headers = { Authorization: `Bearer ${key.get()}` };
  const limit = AbortSignal.any([AbortSignal.timeout(answerTimeout), signal].filter(Boolean));
  let response, text;
  try {
    response = await fetch(path, { method, headers, body: JSON.stringify(body), signal: limit });
    text = await response.text();
  } catch {
    throw new Unreachable("The gate did not answer.");
  }
  if (response.ok) return text;
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Unreachable(`A proxy answered ${response.status} in the gate's place.`);
  const refusal = new Refusal(response.status, JSON.parse(text));
  if (response.status === 401) dispatchEvent(new CustomEvent("loggedout", { detail: refusal }));
  throw refusal;
}

export const call = async (...request) => JSON.parse(await send(...request));

// lines is like call, for an answer in JSON Lines.
export const lines = async (...request) => (await send(...request)).split("\n").filter(Boolean).map((line) => JSON.parse(line));

// useQuery returns what load resolves to. It loads again when deps change, when refresh is called and, if given, every so many milliseconds.
// The data of other deps is never returned. While the gate is unreachable the last data stays, the frame says so, and the load is tried again.
export function useQuery(load, deps, { every } = {}) {
  const question = JSON.stringify(deps);
  const [result, setResult] = useState({});
  const latest = useRef({});
  latest.current.load = load;
  useEffect(() => {
    let running, timer;
    async function refresh() {
      running?.abort();
      clearTimeout(timer);
      const { signal } = (running = new AbortController());
      const outcome = await latest.current.load(signal).then((data) => ({ data }), (error) => ({ error }));
      if (signal.aborted) return;
      const unreachable = outcome.error instanceof Unreachable;
      if (!unreachable) setResult({ question, ...outcome });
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
    const error = await act(...args).then(() => undefined, (failure) => failure);
    running.current = false;
    setState({ busy: false, error });
  }
  return { run, ...state };
}

const connectionListeners = new Set();
let connected = true;

// setConnected is for the frame, which finds out whether the gate answers.
export function setConnected(answers) {
  connected = answers;
  connectionListeners.forEach((listener) => listener(answers));
}

// useConnection returns whether the gate answers.
export function useConnection() {
  const [answers, setAnswers] = useState(connected);
  useEffect(() => {
    connectionListeners.add(setAnswers);
    return () => connectionListeners.delete(setAnswers);
  }, []);
  return answers;
}
