// The upload page: gather files with their paths, show how they would be filed, and send them one at a time.

const form = document.getElementById("upload");
const part = (id) => document.getElementById(id);

/** @type {Map<string, File>} by path */
const chosen = new Map();
/** An upload that broke off, so that pressing the button again sends only the rest. */
let begun = null;
/** @type {XMLHttpRequest | null} */
let inFlight = null;
let busy = false;
let nPreviews = 0;

const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const totalBytes = (files) => [...files].reduce((sum, file) => sum + file.size, 0);

function showFault(text) {
  part("fault").textContent = text;
  part("fault").hidden = !text;
}

/** @param {[string, File][]} files */
function add(files) {
  const faults = [];
  for (const [path, file] of files) {
    if (file.name.startsWith(".")) continue;
    const held = chosen.get(path);
    if (file.size > Number(form.dataset.maxBytes)) {
      faults.push(`${path} is larger than ${megabytes(form.dataset.maxBytes)}, which is the limit for one file.`);
    } else if (held && (held.size !== file.size || held.lastModified !== file.lastModified)) {
      faults.push(`Another file named ${path} is already chosen. Choose their folders instead.`);
    } else {
      chosen.set(path, file);
    }
  }
  showFault(faults.join("\n"));
  preview();
}

async function preview() {
  begun = null;
  part("chosen").hidden = !chosen.size;
  const plural = chosen.size === 1 ? "" : "s";
  part("chosen-summary").textContent = `${chosen.size} file${plural}, ${megabytes(totalBytes(chosen.values()))}`;
  if (!chosen.size) return;
  const body = new FormData(form);
  body.set("names", [...chosen.keys()].join("\n"));
  const turn = ++nPreviews;
  const response = await fetch(form.dataset.filing, { method: "POST", body }).catch(() => null);
  const html = response?.ok && !response.redirected ? await response.text() : "";
  if (turn === nPreviews) part("filing").innerHTML = html;
}

/** Every file under a dropped file or folder. @returns {Promise<[string, File][]>} */
async function walk(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const reader = entry.createReader();
  const files = [];
  // A folder's entries come in batches, until an empty one.
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const child of batch) files.push(...(await walk(child)));
  }
  return files;
}

/** POST, with progress, which fetch cannot report. Resolves to the JSON answer. */
function post(url, body, onProgress = () => {}) {
  return new Promise((resolve, reject) => {
    const request = (inFlight = new XMLHttpRequest());
    request.open("POST", url);
    request.setRequestHeader("X-CSRFToken", form.elements.csrfmiddlewaretoken.value);
    request.responseType = "json";
    request.upload.onprogress = (event) => {
      window.dispatchEvent(new Event("at-work")); // a long upload is not idleness
      onProgress(event.loaded / event.total);
    };
    request.onload = () => {
      if (request.status === 429) {
        return setTimeout(() => resolve(post(url, body, onProgress)), request.getResponseHeader("Retry-After") * 1000);
      }
      if (request.status === 200 && request.response) return resolve(request.response);
      const signedOut = [200, 403].includes(request.status);
      const otherwise = signedOut ? "You were signed out. Reload the page." : `The server answered ${request.status}.`;
      reject(new Error(request.response?.detail ?? otherwise));
    };
    request.onerror = () => reject(new Error("The connection was lost. Press Upload to carry on where it stopped."));
    request.onabort = () => reject(new Error("Cancelled. Nothing was added. Press Upload to carry on."));
    request.send(body);
  });
}

async function send() {
  const upload = (begun ??= { urls: await post(location.href, new FormData(form)), sent: new Map() });
  const bar = part("sending").querySelector("progress");
  bar.max = totalBytes(chosen.values()) || 1;
  for (const [path, file] of chosen) {
    if (upload.sent.has(path)) continue;
    part("sending-text").textContent = `Sending file ${upload.sent.size + 1} of ${chosen.size}`;
    const body = new FormData();
    body.set("path", path);
    body.set("file", file, "file");
    const before = totalBytes(upload.sent.values());
    await post(upload.urls.file, body, (share) => (bar.value = before + share * file.size));
    upload.sent.set(path, file);
  }
  return (await post(upload.urls.start, null)).page;
}

function setBusy(value) {
  busy = part("send").disabled = part("clear").disabled = value;
  part("sending").hidden = part("stop").hidden = !value;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!chosen.size) return showFault("Choose at least one file.");
  showFault("");
  setBusy(true);
  const page = await send().catch((error) => showFault(error.message));
  setBusy(false);
  if (page) location.assign(page);
});

form.addEventListener("change", ({ target }) => {
  if (!target.id.startsWith("pick-")) return preview();
  add([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
  target.value = "";
});
form.elements.pattern.addEventListener("input", preview);

part("clear").addEventListener("click", () => {
  chosen.clear();
  preview();
});
part("stop").addEventListener("click", () => inFlight?.abort());
window.addEventListener("beforeunload", (event) => busy && event.preventDefault());

// The whole page takes a drop: a near miss would otherwise open the file in place of the page.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  part("drop-zone").classList.add("over");
});
document.addEventListener("dragleave", () => part("drop-zone").classList.remove("over"));
document.addEventListener("drop", async (event) => {
  part("drop-zone").classList.remove("over");
  if (event.target === form.elements.table) return;
  event.preventDefault();
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? walk(entry) : [[file.name, file]];
  });
  add((await Promise.all(found)).flat());
});
