// Draws an answer's tuples as arrows that lead from the caller, at the top, down to the object.
import { h } from "./dom.js";

const maxArrows = 60, maxName = 34;
const size = { letter: 7.3, pad: 12, box: 28, row: 70, gap: 28 };

// arrows returns each tuple once, as the first of these that has it.
function arrows(answer) {
  const blocking = new Set((answer.blocked_by ?? []).map(name));
  const sources = [["bad", answer.blocks], ["good", answer.proof], ["lapsed", answer.lapsed], ["fix", !answer.lapsed && answer.fixes?.[0]?.write]];
  const found = new Map();
  for (const [tone, tuples] of sources) {
    for (const tuple of tuples || []) {
      if (found.has(name(tuple))) continue;
      const [from] = tuple.user.split("#");
      const note = { lapsed: " (lapsed)", fix: " (missing)" }[tone] ?? "";
      found.set(name(tuple), { from, to: tuple.object, tone, label: (blocking.has(name(tuple)) ? "✕ " : "") + tuple.relation + note, says: tuple.says ?? name(tuple) + note });
    }
  }
  return [...found.values()];
}

const name = (tuple) => `${tuple.user} ${tuple.relation} ${tuple.object}`;

// layOut puts each name one row below all that point to it. The passes are bounded, so a cycle ends.
function layOut(all) {
  const boxes = new Map(all.flatMap(({ from, to }) => [from, to]).map((name) => [name, { name, row: 0 }]));
  for (let pass = 0; pass < boxes.size; pass++) {
    for (const { from, to } of all) {
      if (from !== to) boxes.get(to).row = Math.min(Math.max(boxes.get(to).row, boxes.get(from).row + 1), boxes.size - 1);
    }
  }
  const rows = Object.values(Object.groupBy(boxes.values(), (box) => box.row));
  rows.forEach((row, i) => {
    for (const box of row) {
      box.text = box.name.length > maxName ? `${box.name.slice(0, 12)}…${box.name.slice(13 - maxName)}` : box.name;
      Object.assign(box, { row: i, width: box.text.length * size.letter + 2 * size.pad, y: i * size.row });
    }
    let x = -row.reduce((sum, box) => sum + box.width + size.gap, -size.gap) / 2;
    for (const box of row) {
      box.x = x + box.width / 2;
      x += box.width + size.gap;
    }
  });
  return boxes;
}

// curve draws an arrow. It bends sideways if it skips rows or shares both ends with another arrow.
function curve(arrow, from, to, swing) {
  const [x1, y1, x2, y2] = [from.x, from.y + size.box, to.x, to.y - 7];
  const [x, y] = [(x1 + x2) / 2 + swing * 0.75, (y1 + y2) / 2];
  return h("g", { class: `arrow ${arrow.tone}` }, h("title", {}, arrow.says),
    h("path", { d: `M${x1} ${y1}C${x1 + swing} ${y1 + 20} ${x2 + swing} ${y2 - 20} ${x2} ${y2}` }),
    h("polygon", { points: `${x2 - 4},${y2} ${x2 + 4},${y2} ${x2},${y2 + 7}` }),
    h("text", { x, y: y + 4 }, arrow.label));
}

export function Graph({ answer }) {
  const all = arrows(answer);
  if (all.length === 0) return null;
  if (all.length > maxArrows) return h("p", {}, `${all.length} tuples are too many to draw: toolgate why lists them.`);
  const boxes = layOut(all), placed = [...boxes.values()];
  let half = Math.max(...placed.map((box) => Math.abs(box.x) + box.width / 2), 210);
  const drawn = new Set();
  const swings = { [-1]: 0, [1]: 0 };
  const curves = all.map((arrow) => {
    const [from, to] = [boxes.get(arrow.from), boxes.get(arrow.to)], pair = `${arrow.from} ${arrow.to}`;
    const direct = to.row === from.row + 1 && !drawn.has(pair);
    drawn.add(pair);
    const side = from.x + to.x < 0 ? -1 : 1;
    const swing = direct ? 0 : side * (130 + 70 * swings[side]++);
    half = Math.max(half, Math.abs((from.x + to.x) / 2 + swing * 0.75) + 60);
    return curve(arrow, from, to, swing);
  });
  const height = Math.max(...placed.map((box) => box.y)) + size.box + 2;
  const ends = [answer.user, answer.object];
  return h("svg", { class: "graph", role: "img", "aria-label": all.map((arrow) => arrow.says).join("; "), viewBox: `${-half} -1 ${2 * half} ${height}` },
    curves,
    placed.map((box) => h("g", { class: ends.includes(box.name) ? "box end" : "box" }, h("title", {}, box.name),
      h("rect", { x: box.x - box.width / 2, y: box.y, width: box.width, height: size.box, rx: 7 }),
      h("text", { x: box.x, y: box.y + 18 }, box.text))));
}
