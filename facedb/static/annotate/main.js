// Starts the annotation tool. The scan is asked for first, so that it travels while the code loads.

import { download, setup } from "./server.js";

const scan = download(setup.task.scan_url);
scan.catch(() => {}); // the tool reports it

async function start() {
  const [{ Tool }, { Views }] = await Promise.all([
    import("./tool.js"),
    import(setup.task.kind === "mesh" ? "./mesh-views.js" : "./image-views.js"),
  ]);
  const tool = new Tool(new Views(document.querySelector(".tool-views")));
  await tool.open(setup.task, scan);
  return tool;
}

/** @type {Promise<import("./tool.js").Tool>} */
export const started = start();
started.catch((error) => {
  document.getElementById("curtain").textContent = `The scan cannot be shown: ${error.message}. Reload the page to try again.`;
});
