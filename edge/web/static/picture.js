// A picture with boxes, outlines and a region over it. They are in the picture's own pixels, so they scale with it.

import { poll } from "./api.js";
import { colour, el, fill, svg } from "./dom.js";
import { t } from "./text.js";

const LIVE_EVERY_MS = 250;
const CROWD = 20; // items, which are then so small that thick lines would hide them
const TAP_PX = 12; // on the screen. A shorter drag is a tap, which clears the region.
const REACH_PX = 24; // a tap this near to a box chooses it
const MIN_REGION = 0.05; // of the picture, each way
const MAX_ELONGATION = 5; // a thinner region would be stretched past grading

const rect = ([x1, y1, x2, y2], attributes) =>
  svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });

const area = ([x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);
const overlap = (a, b) => area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);

/** Of the boxes under a point, or else within `reach`, the one with the nearest middle; never one round another. */
function boxAt(boxes, x, y, reach) {
  const within = (gap) => boxes.filter(([x1, y1, x2, y2]) => x >= x1 - gap && x <= x2 + gap && y >= y1 - gap && y <= y2 + gap);
  const near = within(0).length ? within(0) : within(reach);
  const inner = near.filter((box) => !near.some((other) => area(other) < area(box) / 2 && overlap(box, other) > 0.8 * area(other)));
  const distance = ([x1, y1, x2, y2]) => Math.hypot((x1 + x2) / 2 - x, (y1 + y2) / 2 - y);
  return boxes.indexOf(inner.sort((a, b) => distance(a) - distance(b))[0]);
}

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
        class: `box ${item.void ? "void" : item.unsure ? "unsure" : ""} ${index === chosen ? "chosen" : ""}`,
        "--colour": labels ? colour(labels, item.label) : "#2fd67f",
      }),
    ];
    this.marks.classList.toggle("crowded", items.length > CROWD);
    fill(this.marks, items.map(draw));
    this.frame.onclick = ({ clientX, clientY }) => {
      const shown = this.frame.getBoundingClientRect();
      const scale = width / shown.width;
      const index = boxAt(items.map((item) => item.box), (clientX - shown.left) * scale, (clientY - shown.top) * scale, REACH_PX * scale);
      if (index >= 0) choose?.(index);
    };
  }

  /** `region` is in shares of the picture. With `onRegion`, the operator can drag another, but not a thin one. */
  offerRegion(region, onRegion, onThin) {
    Object.assign(this, { region, onRegion, onThin });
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
      return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
    };
    this.dragging = true;
    this.frame.setPointerCapture(down.pointerId);
    this.frame.onpointermove = (event) => this.drawRegion(spanned(event));
    this.frame.onpointerup = this.frame.onpointercancel = (event) => {
      this.frame.onpointermove = this.frame.onpointerup = this.frame.onpointercancel = null;
      this.dragging = false;
      const region = spanned(event);
      const shares = [region[2] - region[0], region[3] - region[1]];
      const [short, long] = [shares[0] * width, shares[1] * height].sort((a, b) => a - b);
      const thin = long >= TAP_PX && (Math.min(...shares) < MIN_REGION || long > MAX_ELONGATION * short);
      if (event.type === "pointerup" && thin) this.onThin();
      else if (event.type === "pointerup") this.onRegion?.((this.region = long < TAP_PX ? null : region));
      this.drawRegion(this.region);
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
