// A list that shows only its start until it is unfolded.
import { h, useState } from "./dom.js";

const foldedLength = 8;

// Folded shows a row, which is a keyed li, for each item. An item that isOpen shows even while the list is folded.
export function Folded({ items, isOpen, row }) {
  const [unfolded, setUnfolded] = useState(false);
  const shown = items.filter((item, i) => unfolded || i < foldedLength || isOpen?.(item));
  return [
    h("ul", {}, shown.map((item) => row(item))),
    items.length > foldedLength &&
      h("button", { class: "fold", "aria-expanded": unfolded, onClick: () => setUnfolded(!unfolded) }, unfolded ? "Show fewer" : `Show all ${items.length}`),
  ];
}
