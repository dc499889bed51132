// The hand-fed view: choose the product, give a photo, see its grade.

import { action, get, post, request } from "./api.js";
import { button, el, empty, fill, icon, refill, toast } from "./dom.js";
import { Picture, livePicture } from "./picture.js";
import { otherSideRefused, showResult } from "./result.js";
import { named, t } from "./text.js";

const OVERLAY_MS = 3000; // for which a result takes the live picture's place

export function gradeView({ products, max_upload_bytes: maxBytes }, { camera }) {
  const find = (name) => products.find((each) => each.name === name);
  let product = find(camera?.product ?? localStorage.product) ?? products[0];
  let pending = null; // photos that are not graded yet: {files, region, picture}
  let result = null;
  let seenId = camera?.latest; // of the camera's results
  let busy = false;

  const live = camera && livePicture(() => []);
  const [chips, stage, hint, side, actions] = ["chips", "stage", "hint", "side", "actions"].map((name) =>
    el("div", { class: name }),
  );
  const pickers = {
    take: el("input", { type: "file", id: "take", accept: "image/*", capture: "environment", hidden: true }),
    upload: el("input", { type: "file", id: "upload", accept: "image/*,.heic,.heif", hidden: true }),
  };
  const node = el(
    "div",
    { class: `grade ${camera ? "with-camera" : ""}` },
    chips,
    el("div", { class: "shown" }, stage, hint),
    side,
    actions,
    Object.values(pickers),
  );

  /** An action during which the buttons are off. */
  const work = (handler) =>
    action(async (...args) => {
      if (busy) return;
      busy = true;
      draw();
      try {
        await handler(...args);
      } finally {
        busy = false;
        draw();
      }
    });

  function show(entry) {
    result = entry && { ...showResult(entry, products), untilMs: performance.now() + OVERLAY_MS };
  }

  async function aim(region) {
    await post("camera/choose", { product: product.name, region });
    camera = { ...camera, product: product.name, region };
  }

  const chooseProduct = work(async (chosen) => {
    product = chosen;
    localStorage.product = chosen.name;
    pending = result = null;
    if (camera) await aim(null);
  });

  async function send() {
    const form = new FormData();
    form.set("product", product.name);
    if (pending.region) form.set("region", pending.region.join());
    pending.files.forEach((file, index) => form.set(index ? "other_side" : "photo", file));
    try {
      const entry = await post("grade", form);
      show(entry);
      pending = otherSideRefused(entry) ? { ...pending, files: pending.files.slice(0, 1) } : null;
    } catch (error) {
      // A photo from the phone's camera exists nowhere else, so it is kept unless it is the photo's own fault.
      if (error.status === 400 && !pending.region) pending = null;
      else if (!pending.picture) await preview().catch(() => {});
      throw error;
    }
  }

  async function preview() {
    const picture = new Picture();
    const load = (blob) => {
      const url = URL.createObjectURL(blob);
      return picture.load(url).finally(() => URL.revokeObjectURL(url));
    };
    await load(pending.files[0]).catch(async () => {
      const body = new FormData();
      body.set("photo", pending.files[0]);
      await load(await (await request("preview", { method: "POST", body })).blob());
    });
    if (product.region) picture.offerRegion(null, (region) => (pending.region = region));
    pending.picture = picture;
  }

  const addPhoto = work(async (file) => {
    const files = [...(product.two_sides && pending ? pending.files.slice(0, 1) : []), file];
    if (files.reduce((sum, each) => sum + each.size, 0) > 0.999 * maxBytes) {
      return toast(t("tooLarge", { mb: maxBytes / 1e6 }));
    }
    pending = { files, picture: files.length > 1 && pending.picture };
    result = null;
    if (!product.region && (!product.two_sides || files.length > 1)) return send();
    await preview().catch((error) => {
      pending = null;
      throw error;
    });
  });

  const useCamera = (path) =>
    work(async () => {
      if (camera.product !== product.name) await aim(null);
      const entry = await post(`camera/${path}`);
      seenId = entry?.id ?? seenId;
      camera = { ...camera, has_first_side: !entry };
      show(entry);
    });
  const [sendPending, takeWithUnit, takeOneSide] = [work(send), useCamera("take"), useCamera("one-side")];
  const discard = work(() => (pending = null));
  const aimAt = action(aim);

  for (const picker of Object.values(pickers)) {
    picker.onchange = () => {
      const [file] = picker.files;
      if (file) addPhoto(file);
      picker.value = ""; // or the same file could not be chosen twice
    };
  }
  node.ondragover = (event) => event.preventDefault();
  node.ondrop = (event) => {
    event.preventDefault();
    if (event.dataTransfer.files.length) addPhoto(event.dataTransfer.files[0]);
  };

  function buttons(waiting) {
    const big = (key, onclick, options) => button(t(key), onclick, { id: `do-${key}`, disabled: busy, ...options });
    const photo = (lead) => [
      big("take", () => pickers.take.click(), { symbol: "camera", class: `touch-only ${lead}` }),
      big("upload", () => pickers.upload.click(), { symbol: "photo", class: lead && "mouse-lead" }),
    ];
    const cancel = big("cancel", discard);
    if (waiting === "photo") return [photo("lead"), big("oneSide", sendPending), cancel];
    if (pending?.picture) return [big("grade", sendPending, { symbol: "grade", class: "lead" }), big("cancel", discard)];
    if (!camera) return photo("lead");
    const take = big("unitCamera", takeWithUnit, { symbol: "grade", class: "lead wide" });
    return [take, waiting ? big("oneSide", takeOneSide) : photo("")];
  }

  /** Leaves a node that is already there alone, since moving it would end a drag or restart an animation. */
  function place(parent, ...nodes) {
    const wanted = nodes.filter(Boolean);
    if (wanted.length !== parent.children.length || wanted.some((each, i) => each !== parent.children[i])) {
      fill(parent, wanted);
    }
  }

  const invitation = empty("camera", t("invite"));
  const noResult = el("section", { class: "card idle" }, empty("grade", t("noResult")));

  function draw() {
    const firstPhoto = product.two_sides && pending?.picture && pending.files.length === 1;
    const waiting = firstPhoto ? "photo" : !pending && camera?.has_first_side && "camera";
    const onResult = result && !pending?.picture && (!camera || performance.now() < result.untilMs);
    const onLive = camera && !pending && !onResult;
    const advice = [
      waiting && t("turnOver"),
      onLive && camera.product !== product.name && t("cameraGrades", { product: named(camera.product) }),
      (onLive ? find(camera.product).region : pending?.picture && product.region) && t("dragRegion"),
    ].find(Boolean);
    const chip = (each) => button(named(each.name), () => chooseProduct(each), { "aria-pressed": each === product });
    refill(chips, product.name, () => products.map(chip));
    refill(hint, advice, () => advice && el("p", {}, icon(waiting ? "history" : "grade"), advice));
    refill(actions, [waiting, Boolean(pending?.picture), busy], () => buttons(waiting));
    live?.offerRegion(camera.region, find(camera.product).region && aimAt);
    place(stage, onResult ? result.photos : (pending?.picture?.node ?? live?.node ?? invitation));
    place(side, result?.card ?? noResult, onLive && result?.photos);
    node.setAttribute("aria-busy", busy);
  }

  const fetchLatest = action(async () => {
    const entry = await get("camera/latest");
    seenId = entry?.id;
    show(entry);
    draw();
  });

  function update(state) {
    if (!camera || busy) return;
    if (state.camera.has_first_side && !camera.has_first_side) result = null; // it was another fruit's
    camera = state.camera;
    if (camera.latest && camera.latest !== seenId && !pending) fetchLatest();
    draw();
  }

  draw();
  const opened = () => chips.querySelector("[aria-pressed=true]").scrollIntoView({ block: "nearest", inline: "nearest" });
  return { node, update, opened };
}
