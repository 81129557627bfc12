// Visits as bars in time. Only the rows in view exist, so that any number of them scroll smoothly.

import { h, update } from "../dom.js";
import { duration } from "../format.js";
import { button, words } from "../widgets.js";
import { lineage } from "./view_model.js";

const ROW = 28;

/** Each visit is followed by those that it holds, a branch at a time. */
function inReadingOrder(visits) {
  const held = Map.groupBy(visits, (visit) => visit.outer);
  const byBranch = (a, b) => (a.round ?? 0) - (b.round ?? 0) || (a.index ?? 0) - (b.index ?? 0);
  const under = (outer) =>
    (held.get(outer) ?? []).sort(byBranch).flatMap((visit) => [visit, ...under(visit)]);
  return under(undefined);
}

export class Timeline {
  #rows = h("div.spans");
  #axis = h("div.axis");
  #scroller = h("div.scroll", { onscroll: () => this.#render() }, this.#rows);
  element = h("div.timeline", this.#axis, this.#scroller);
  #model = null;
  #order = null;

  constructor(choose) {
    this.choose = choose;
    new ResizeObserver(() => this.#reveal()).observe(this.#scroller);
  }

  show(model, selected, start, end) {
    if (model !== this.#model) [this.#model, this.#order] = [model, null];
    const moved = selected?.number !== this.selected?.number;
    Object.assign(this, { selected, start, length: Math.max(end - start, 0.001) });
    update(
      this.#axis,
      [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", duration(part * this.length))),
    );
    if (moved) this.#reveal();
    else this.#render();
  }

  #reveal() {
    this.#render();
    const top = (this.#order?.indexOf(this.selected) ?? -1) * ROW;
    const { scrollTop, clientHeight } = this.#scroller;
    const hidden = top < scrollTop || top > scrollTop + clientHeight - ROW;
    if (top >= 0 && hidden) this.#scroller.scrollTop = top - clientHeight / 2;
  }

  #render() {
    if (!this.#model || !this.element.isConnected) return;
    this.#order ??= inReadingOrder(this.#model.visits);
    this.#rows.style.height = `${this.#order.length * ROW}px`;
    const first = Math.max(0, Math.floor(this.#scroller.scrollTop / ROW) - 10);
    const visits = this.#order.slice(first, first + this.#scroller.clientHeight / ROW + 20);
    update(
      this.#rows,
      visits.map((visit, at) => this.#row(visit, first + at)),
    );
  }

  #row(visit, at) {
    const percent = (seconds) => `${(100 * seconds) / this.length}%`;
    const took = (visit.end ?? this.start + this.length) - visit.start;
    const bar = h("i", {
      style: { left: percent(visit.start - this.start), width: percent(took) },
    });
    const notes = [
      visit.outer?.items !== undefined && ` #${visit.index}`,
      visit.tries > 1 && ` ↻${visit.tries - 1}`,
    ];
    const indent = { paddingLeft: `${14 * (lineage(visit).length - 1)}px` };
    const cells = [
      h("span.name", { style: indent }, visit.state, h("span.muted", notes)),
      h("span.track", bar),
      h("span.number.muted", duration(took)),
    ];
    return button(cells, () => this.choose(visit), {
      class: "span",
      "data-key": visit.number,
      style: { top: `${at * ROW}px` },
      "data-status": visit.status,
      "aria-pressed": String(visit === this.selected),
      "aria-label": `${visit.state}: ${words(visit.status)}, row ${at + 1}`,
    });
  }
}
