// English and Chinese.

export const language = localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");
const words = await (await fetch(`/static/${language}.json`)).json();
document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";

export function switchLanguage() {
  localStorage.language = language === "zh" ? "en" : "zh";
  location.reload();
}

export const t = (key, values = {}) => words.page[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);

/** The word for a key of the unit's. A user's own products and grades keep their names. */
export const word = (table, key, otherwise = key) => (Object.hasOwn(words[table], key) ? words[table][key] : otherwise);

export const named = (name) => word("names", name);

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export const when = (time) =>
  new Date(time).toLocaleString(language, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  });
