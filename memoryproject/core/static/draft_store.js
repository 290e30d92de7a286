// Browser storage for an account's drafts: text in localStorage, and chosen files in IndexedDB.
// Every key starts with `draft:<account id>:`.

const CLEAR_DRAFTS_COOKIE = "memoryproject_clear_drafts"; // Set by core/drafts.py.
const accountId = document.body.dataset.account;
const accountPrefix = `draft:${accountId}:`;

export function consumeCookie(name) {
  const cookie = document.cookie.split("; ").find((pair) => pair.startsWith(`${name}=`));
  if (cookie) document.cookie = `${name}=; path=/; max-age=0`;
  return cookie?.slice(name.length + 1);
}

export const buildKey = (name) => accountPrefix + name;
export const listKeys = () => Object.keys(localStorage).filter((key) => key.startsWith("draft:"));

// Returns false if the browser's storage quota is used up.
export function writeText(key, text) {
  try {
    localStorage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

const awaitRequest = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;

async function accessFiles(operation) {
  if (!database) {
    const request = indexedDB.open("drafts");
    request.onupgradeneeded = () => request.result.createObjectStore("files");
    database = awaitRequest(request);
  }
  return awaitRequest(operation((await database).transaction("files", "readwrite").objectStore("files")));
}

// `files` maps the name of each file input to its File objects.
export const writeFiles = (key, files) => accessFiles((store) => store.put(files, key));
export const readFiles = (key) => accessFiles((store) => store.get(key));

export function deleteDraft(key) {
  localStorage.removeItem(key);
  return accessFiles((store) => store.delete(key));
}

// This runs before any importer reads a draft. It also deletes files whose deletion a navigation interrupted.
const mustClearAll = consumeCookie(CLEAR_DRAFTS_COOKIE);
for (const key of listKeys()) {
  if (mustClearAll || (accountId && !key.startsWith(accountPrefix))) localStorage.removeItem(key);
}
accessFiles((store) => store.getAllKeys()).then((keys) => {
  for (const key of keys) if (localStorage.getItem(key) === null) deleteDraft(key);
});
