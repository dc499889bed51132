// Photos that are not graded yet. One from the phone's camera exists nowhere else, and a phone may reload the page
// while its camera is open, so they are kept in the browser's database. Where that is denied, they last until a reload.

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("edgesort");
  opening.onupgradeneeded = () => opening.result.createObjectStore("drafts");
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

async function inStore(mode, use) {
  const transaction = (await database).transaction("drafts", mode);
  const request = use(transaction.objectStore("drafts"));
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
  return request.result;
}

/** `draft` is null, or {product, files, region, several, key}. It has a `key` from sending until the answer. */
export const keepDraft = (draft) =>
  inStore("readwrite", (store) => store.put(draft && { ...draft, keptMs: Date.now() }, "draft")).catch(() => {});

export const keptDraft = () => inStore("readonly", (store) => store.get("draft")).catch(() => null);
