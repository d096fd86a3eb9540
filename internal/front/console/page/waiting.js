// The one poll of the requests that wait, which the frame runs and the page of approvals shares.
import { call, useQuery } from "./api.js";
import { useEffect, useState } from "./dom.js";

const listeners = new Set();
let newest = {};

function publish(result) {
  newest = result;
  listeners.forEach((listener) => listener(result));
}

// useWaiting runs the poll, and returns how many requests wait.
export function useWaiting(me) {
  const { data, error } = useQuery((signal) => call("GET", "/admin/approvals?brief=true", undefined, signal), [me.principal], { every: 1000 });
  useEffect(() => publish({ data, error }), [data, error]);
  useEffect(() => () => publish({}), []); // the next login must not see this one's queue
  return data?.brief?.length ?? 0;
}

// useQueue returns what that poll last found, as {data, error}.
export function useQueue() {
  const [result, setResult] = useState(newest);
  useEffect(() => {
    listeners.add(setResult);
    setResult(newest);
    return () => listeners.delete(setResult);
  }, []);
  return result;
}
