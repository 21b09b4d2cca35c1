// Tells the server that someone is at the page, and covers the page once the sign-in has ended. The page itself stays
// as it is, so nothing typed or placed is lost.

const cover = document.getElementById("signed-out");
const { url, user, cookie } = cover.dataset;
const REPORT_MS = Math.min(60, cover.dataset.seconds / 4) * 1000;
const AGAIN_MS = 15000;

let reportedAt = Date.now();
let endsAt = Date.now() + cover.dataset.seconds * 1000;
let timer;
/** What htmx asked for while signed out. */
const owed = new Map();

const csrfToken = () => document.cookie.match(`(?:^|; )${cookie}=([^;]*)`)?.[1] ?? "";

async function ask(method = "GET") {
  const options = { method, headers: { "X-CSRFToken": csrfToken() }, signal: AbortSignal.timeout(AGAIN_MS) };
  const state = await fetch(url, options).then((response) => response.json()).catch(() => ({}));
  if (state.user === user) {
    endsAt = Date.now() + state.seconds_left * 1000;
    if (cover.open) resume();
  } else if (state.user !== undefined) endsAt = 0;
  // Without an answer the deadline still holds: pulling the cable must not keep a face on the screen.
  if (Date.now() > endsAt && !cover.open) cover.showModal();
  wait();
}

function wait() {
  clearTimeout(timer);
  timer = setTimeout(ask, cover.open ? AGAIN_MS : Math.max(0, endsAt - Date.now()) + 1500);
}

function resume() {
  cover.close();
  // Signing in has changed the token.
  for (const input of document.querySelectorAll("[name=csrfmiddlewaretoken]")) input.value = csrfToken();
  document.body.setAttribute("hx-headers", JSON.stringify({ "X-CSRFToken": csrfToken() }));
  for (const [source, { verb, path }] of owed) window.htmx.ajax(verb, path, { source });
  owed.clear();
}

function report() {
  if (cover.open) return;
  // Someone who works on while the server cannot be reached is still there.
  if (Date.now() < endsAt) endsAt = Date.now() + cover.dataset.seconds * 1000;
  if (Date.now() - reportedAt < REPORT_MS) return;
  reportedAt = Date.now();
  ask("POST");
}

// "at-work" is for a page that is busy on the person's behalf, such as an upload.
for (const type of ["pointerdown", "keydown", "wheel", "at-work"]) {
  window.addEventListener(type, report, { capture: true, passive: true });
}
for (const type of ["focus", "online"]) window.addEventListener(type, () => (cover.open || Date.now() > endsAt) && ask());
document.addEventListener("htmx:responseError", ({ detail }) => {
  if (detail.xhr.status !== 401) return;
  owed.set(detail.elt, detail.requestConfig);
  ask();
});
// Neither Escape nor a page's own shortcuts get past the cover.
window.addEventListener("keydown", (event) => {
  if (!cover.open) return;
  event.stopImmediatePropagation();
  if (event.key === "Escape") event.preventDefault();
}, true);
// With `body:has()` in its place, each of a plot's many small changes would restyle the whole page.
new MutationObserver(() => document.body.classList.toggle("is-covered", cover.open)).observe(cover, { attributeFilter: ["open"] });
cover.addEventListener("close", () => Date.now() > endsAt && cover.showModal());
wait();
