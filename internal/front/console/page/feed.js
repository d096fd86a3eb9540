// Follows a search of the decisions. After the first answer it asks only for what has been recorded since the last.
import { call, useQuery } from "./api.js";
import { useMemo, useRef, useState } from "./dom.js";

export const pageSize = 25;
// One more than a page is kept, to know whether there is a next.
const limit = pageSize + 1;

// Without their Z, the times sort as text, to the microsecond.
function newestFirst(a, b) {
  const [x, y] = [a.time.slice(0, -1), b.time.slice(0, -1)];
  return Number(x < y) - Number(x > y);
}

// useFeed returns the rows to show. While holdsStill(rows) is true they do not change, and waiting counts the new ones, which show brings in.
export function useFeed(search, { follows, holdsStill }) {
  const query = new URLSearchParams(Object.entries({ ...search, limit }).filter(([, value]) => value)).toString();
  const feed = useMemo(() => ({ newest: [], rows: [], waiting: 0, any: false }), [query]);
  const [, redraw] = useState();
  const holds = useRef(); // a row may be chosen while a load is under way
  holds.current = holdsStill;
  const show = () => redraw({ ...Object.assign(feed, { rows: feed.newest, waiting: 0 }) });
  async function load(signal) {
    const answer = await call("GET", `/admin/decisions?${query}${feed.cursor ? `&cursor=${feed.cursor}` : ""}`, undefined, signal);
    signal.throwIfAborted();
    feed.newest = [...answer.records, ...feed.newest].sort(newestFirst).slice(0, limit);
    feed.cursor = answer.cursor;
    feed.waiting += answer.new;
    feed.any ||= answer.any;
    if (feed.rows.length === 0 || !holds.current(feed.rows)) show();
  }
  const { error } = useQuery(load, [query], { every: follows ? 1000 : undefined });
  return { rows: feed.rows.slice(0, pageSize), more: feed.rows.length > pageSize, waiting: feed.waiting, any: feed.any, loaded: Boolean(feed.cursor), error, show };
}
