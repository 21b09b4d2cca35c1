// Requests to the API, from a page that is signed in.

const TIMEOUT_MS = 15000;

/** The settings that the view put in the page. */
export const setup = JSON.parse(document.getElementById("setup").textContent);

export const urlOf = (name, id) => setup.urls[name].replace(setup.any_id, id);

/** Never throws. @returns {Promise<import("./saving.js").Answer>} */
export async function request(method, url, body) {
  // Read each time, because signing in again changes it.
  const token = document.cookie.split("; ").find((cookie) => cookie.startsWith(`${setup.csrf_cookie}=`));
  try {
    const response = await fetch(url, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRFToken": token?.split("=")[1] ?? "" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: {} };
  }
}

/** @returns {Promise<Blob>} */
export async function download(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.blob();
}
