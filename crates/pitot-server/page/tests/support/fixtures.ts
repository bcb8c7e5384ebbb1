import { join } from "node:path";
import { type BrowserContext, test as base, expect, type Page } from "@playwright/test";
import { PAGE, Server } from "./server";

export { expect };

/** Serves `dist` in place of what the binary embeds, with the server's own headers. */
async function serveFromDisk(context: BrowserContext) {
  await context.route(/:\d+\/(assets\/[\w.]+)?$/, async (route) => {
    const url = new URL(route.request().url());
    const policy = (await fetch(url)).headers.get("content-security-policy");
    const path = join(PAGE, "dist", url.pathname.split("/").at(-1) || "index.html");
    await route.fulfill({ path, headers: policy ? { "content-security-policy": policy } : {} });
  });
}

interface Fixtures {
  /** Opens a route of the page, signed in. */
  open: (route: string, as?: { server?: Server; token?: string }) => Promise<void>;
  /** The browser reports every refused request as an error. A test that causes some adds their patterns. */
  expectedErrors: RegExp[];
  /** A server without DAGs, for this test alone. */
  bare: Server;
}

export const test = base.extend<Fixtures, { pitot: Server }>({
  pitot: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
    async ({}, use) => {
      const server = new Server("tests");
      await use(await server.start());
      await server.remove();
    },
    { scope: "worker" },
  ],
  bare: async ({ page }, use) => {
    const server = new Server();
    await use(await server.start());
    await page.close();
    await server.remove();
  },
  // Every test also checks that nothing is logged as an error, and that nothing is asked of another origin.
  expectedErrors: [
    async ({ context, page }, use) => {
      const [expected, faults]: [RegExp[], string[]] = [[], []];
      if (process.env.PAGE_FROM_DISK === "1") await serveFromDisk(context);
      page.on("console", (line) => line.type() === "error" && faults.push(`${line.text()} ${line.location().url}`));
      page.on("pageerror", (error) => faults.push(String(error.stack)));
      page.on("dialog", (dialog) => faults.push(`a script opened ${dialog.message()}`));
      page.on("request", (request) => {
        const foreign = new URL(request.url()).origin !== new URL(page.url()).origin;
        if (foreign && !request.isNavigationRequest()) faults.push(`asked for ${request.url()}`);
      });
      await use(expected);
      expect(faults.filter((fault) => !expected.some((pattern) => pattern.test(fault)))).toEqual([]);
    },
    { auto: true },
  ],
  open: async ({ page, pitot }, use) => {
    let signedIn = false;
    await use(async (route, { server = pitot, token = server.token } = {}) => {
      if (!signedIn) {
        const answer = await page.request.post(`${server.url}/api/v1/session`, { data: { token, cookie_only: true } });
        const { proof } = await answer.json();
        // Firefox also runs this on its blank page, which has no storage.
        await page.addInitScript((proof) => {
          if (location.protocol === "http:") localStorage.setItem("pitot:/:proof", proof);
        }, proof);
      }
      signedIn = true;
      await page.goto(`${server.url}/#${route}`);
    });
  },
});

export const button = (page: Page, name: string) => page.getByRole("main").getByRole("button", { name, exact: true });
export const link = (page: Page, name: string) => page.getByRole("main").getByRole("link", { name, exact: true });
export const region = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const row = (page: Page, text: string) => page.getByRole("row").filter({ hasText: text });
export const field = (page: Page, label: string) => page.getByRole("dialog").getByLabel(label, { exact: true });

/** Sends the open dialog, once that is allowed, and waits for it to close. */
export async function confirm(page: Page) {
  await page.locator("dialog [type=submit]").click();
  await expect(page.getByRole("dialog")).toBeHidden();
}
