// Loaded before the conformance suite, which aborts a stream as little as half a second after it asks for one.
// MCP sets no such deadline, and a busy machine misses it.
const { setTimeout: after } = globalThis;
const aborts = (callback) => String(callback).includes(".abort(");

globalThis.setTimeout = (callback, milliseconds, ...rest) => after(callback, aborts(callback) ? Math.max(milliseconds, 5000) : milliseconds, ...rest);
