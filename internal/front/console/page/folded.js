// A list that shows only its start until it is unfolded.
import { h, useState } from "./dom.js";

const foldedLength = 8;

// worthFolding says whether to hide so many items. One or two take no more room than the button that would show them.
export const worthFolding = (hidden) => hidden > 2;

// Folded shows a row, which is a keyed li, for each item. An item that isOpen shows even while the list is folded.
export function Folded({ items, isOpen, row }) {
  const [unfolded, setUnfolded] = useState(false);
  const start = items.filter((item, i) => i < foldedLength || isOpen?.(item));
  const folds = worthFolding(items.length - start.length);
  const shown = folds && !unfolded ? start : items;
  return [
    h("ul", {}, shown.map((item) => row(item))),
    folds &&
      h("button", { class: "fold", "aria-expanded": unfolded, onClick: () => setUnfolded(!unfolded) }, unfolded ? "Show fewer" : `Show all ${items.length}`),
  ];
}
