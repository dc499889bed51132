// A picture with boxes, outlines and a region over it. They are in the picture's own pixels, so they scale with it.

import { poll } from "./api.js";
import { colour, el, fill, svg } from "./dom.js";
import { t } from "./text.js";

const LIVE_EVERY_MS = 250;
const MIN_REGION = 0.05; // a shorter drag is a tap, which clears the region

const rect = ([x1, y1, x2, y2], attributes) =>
  svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });

export class Picture {
  constructor() {
    this.image = el("img", { alt: t("photo"), draggable: "false" });
    this.marks = svg("svg", { preserveAspectRatio: "none", class: "marks" });
    this.shade = svg("svg", { preserveAspectRatio: "none", viewBox: "0 0 1 1", class: "shade" });
    this.frame = el("div", { class: "frame" }, this.image, this.marks, this.shade);
    this.node = el("div", { class: "picture" }, this.frame);
    this.frame.addEventListener("pointerdown", (event) => this.onRegion && this.drag(event));
  }

  /** Rejects if this browser can't decode it. */
  async load(source) {
    this.image.src = source;
    await this.image.decode();
    this.node.style.setProperty("--ratio", this.image.naturalWidth / this.image.naturalHeight);
  }

  /** With `labels`, each has its own colour. */
  mark({ size_px: [width, height], items }, labels, { chosen, choose } = {}) {
    this.node.style.setProperty("--ratio", width / height);
    this.marks.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const draw = (item, index) => [
      item.outlines?.length > 0 &&
        svg("path", { class: "found", d: item.outlines.map((outline) => `M${outline.join("L")}Z`).join("") }),
      rect(item.box, {
        class: `box ${item.unsure ? "unsure" : ""} ${index === chosen ? "chosen" : ""}`,
        "--colour": labels ? colour(labels, item.label) : "#2fd67f",
        onclick: () => choose?.(index),
      }),
    ];
    fill(this.marks, items.map(draw));
  }

  /** `region` is in shares of the picture. With `onRegion`, the operator can drag another. */
  offerRegion(region, onRegion) {
    this.onRegion = onRegion;
    this.frame.classList.toggle("choosing", Boolean(onRegion));
    if (!this.dragging) this.drawRegion(region);
  }

  drawRegion(region) {
    if (!region) return fill(this.shade);
    const [x1, y1, x2, y2] = region;
    fill(this.shade, svg("path", { d: `M0 0H1V1H0ZM${x1} ${y1}H${x2}V${y2}H${x1}Z` }), rect(region));
  }

  drag(down) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    const place = (event) =>
      [(event.clientX - left) / width, (event.clientY - top) / height].map((at) => Math.min(1, Math.max(0, at)));
    const spanned = (event) => {
      const [[x1, y1], [x2, y2]] = [place(down), place(event)];
      const region = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
      return Math.min(Math.abs(x2 - x1), Math.abs(y2 - y1)) < MIN_REGION ? null : region;
    };
    this.dragging = true;
    this.frame.setPointerCapture(down.pointerId);
    this.frame.onpointermove = (event) => this.drawRegion(spanned(event));
    this.frame.onpointerup = this.frame.onpointercancel = (event) => {
      this.frame.onpointermove = this.frame.onpointerup = this.frame.onpointercancel = null;
      const region = event.type === "pointerup" ? spanned(event) : null;
      this.dragging = false;
      this.drawRegion(region);
      this.onRegion?.(region);
    };
  }
}

/** It is fetched only while it is on the page, and is greyed when it is not up to date. */
export function livePicture(labels) {
  const picture = new Picture();
  const stale = (isStale) => picture.node.classList.toggle("stale", isStale);
  picture.node.classList.add("live");
  picture.node.append(el("p", {}, t("noPicture")));
  stale(true);
  poll("picture", LIVE_EVERY_MS, {
    wanted: () => picture.node.isConnected,
    async use(view) {
      if (view) {
        await picture.load(`data:image/jpeg;base64,${view.jpeg}`);
        picture.mark(view, labels());
      }
      stale(!view);
    },
    failed: () => stale(true),
  });
  return picture;
}
