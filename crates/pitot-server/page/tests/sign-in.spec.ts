import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { button, expect, link, test } from "./support/fixtures";
import { PAGE, type Server } from "./support/server";

const cookieOf = async (page: Page) =>
  (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
const statusWith = async (cookie: string, server: Server) =>
  (await fetch(`${server.url}/api/v1/dags`, { headers: { cookie } })).status;

test("a link signs in once, and leaves no trace of its code", async ({ page, pitot, expectedErrors }) => {
  expectedErrors.push(/status of 401/);
  const url = `${pitot.url}/#/sign-in?code=${(await pitot.post("/sign-in-codes")).code}`;
  const overview = page.getByRole("heading", { name: "Overview" });
  await page.goto(url);
  await expect(overview).toBeVisible();
  expect(page.url()).toBe(`${pitot.url}/#/`);
  await page.goBack();
  expect(page.url()).toBe("about:blank");

  await page.goto(url);
  await expect(overview).toBeVisible();

  expect(await page.evaluate(() => document.cookie + JSON.stringify(localStorage))).not.toContain("pitot_");
  const cookie = await cookieOf(page);
  expect(await statusWith(cookie, pitot)).toBe(200);
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByText("pitot open", { exact: true })).toBeVisible();
  expect(await statusWith(cookie, pitot)).toBe(401);
  await page.goto(url);
  await expect(page.getByRole("alert")).toBeVisible();
});

test("a pasted token goes on to the link, within its scopes, until revoked", async ({
  page,
  pitot,
  expectedErrors,
}) => {
  expectedErrors.push(/401/);
  const { token } = await pitot.post("/tokens", { name: "viewer", scopes: ["read"] });
  await page.goto(`${pitot.url}/#/dags/greet?tab=source`);
  const box = page.getByLabel("Or paste a token");
  await expect(box).toHaveAttribute("type", "password");
  await box.fill(`“${token}”`);
  await box.press("Enter");
  await expect(page.getByRole("alert")).toContainText("quotation marks");
  await box.fill(token);
  await box.press("Enter");

  await expect(link(page, "Source")).toHaveAttribute("aria-current", "true");
  await expect(button(page, "Trigger")).toBeHidden();
  await expect(page.getByRole("link", { name: "Connections" })).toBeHidden();
  await pitot.call("DELETE", "/tokens/viewer");
  await pitot.post("/events", { dataset: "nudge" });
  await expect(box).toBeVisible();
});

test("signing out while the server is down says so, and ends the session later", async ({
  page,
  pitot,
  open,
  expectedErrors,
}) => {
  expectedErrors.push(/ERR_CONNECTION_REFUSED|401/);
  await open("/pools");
  const signOut = page.getByRole("button", { name: "Sign out" });
  await expect(signOut).toBeVisible();
  const cookie = await cookieOf(page);
  await page.route("**/api/**", (route) => route.abort("connectionrefused"));
  await signOut.click();
  await expect(page.getByRole("alert")).toContainText("has not ended yet");
  expect(await statusWith(cookie, pitot)).toBe(200);

  await page.unroute("**/api/**");
  await expect(page.getByRole("alert")).toBeHidden();
  expect(await statusWith(cookie, pitot)).toBe(401);
});

const settingsWith = (issuer: string) => `
[projects.sales]
dags = "sales"
[oidc]
issuer = "${issuer}"
client_id = "pitot"
name = "Example"
recheck_interval = "200ms"
roles = [{ group = "staff", role = "viewer" }, { group = "sales", role = "operator", projects = ["sales"] }]
`;

test("a person signs in at the provider, and sees the actions of their role", async ({
  page,
  bare,
  expectedErrors,
}) => {
  expectedErrors.push(/status of 40[13]/);
  const provider = spawn(process.execPath, [join(PAGE, "tests/support/provider.mjs"), "0"]);
  try {
    const issuer = String((await once(provider.stdout, "data"))[0]).trim();
    const set = (settings: object) => fetch(`${issuer}/control`, { method: "POST", body: JSON.stringify(settings) });
    await bare.stop();
    bare.write("../pitot.toml", settingsWith(issuer));
    bare.write("../sales/sell.yaml", "dag: sell\ntasks: {a: {bash: 'true'}}");
    bare.write("books.yaml", "dag: books\ntasks: {a: {bash: 'true'}}");
    await bare.start({ PITOT_OIDC_CLIENT_SECRET: "the-secret-of-the-client" });
    await bare.until("/dags", { items: [{ dag: "books" }, { dag: "sell" }] });
    await set({ redirectUri: `${bare.url}/`, people: { ann: ["guests"] } });

    await page.goto(`${bare.url}/#/dags`);
    await button(page, "Sign in with Example").click();
    await page.getByLabel("Name").fill("ann");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toContainText("ann@example.com is in no group");

    await set({ people: { ann: ["staff", "sales"] } });
    await page.goto(`${bare.url}/#/dags/sell`);
    await button(page, "Sign in with Example").click();
    await expect(button(page, "Trigger")).toBeVisible();
    expect(page.url()).toBe(`${bare.url}/#/dags/sell`);
    await expect(page.getByRole("link", { name: "Connections" })).toBeHidden();
    await page.goto(`${bare.url}/#/dags`);
    await expect(link(page, "books")).toBeVisible();
    await button(page, "Pause").click();
    await bare.until("/dags/sell", { paused: true });

    await set({ people: { ann: ["staff"] } });
    await bare.post("/dags/sell/unpause");
    await expect(button(page, "Pause").or(button(page, "Unpause"))).toBeHidden();
    await set({ people: { ann: [] } });
    await bare.post("/events", { dataset: "nudge" });
    await expect(button(page, "Sign in with Example")).toBeVisible();

    await page.goto((await bare.post("/provider/sign-ins", { for_terminal: true })).url);
    await expect(page.getByText(/^terminal-\w+\..+$/)).toBeVisible();
  } finally {
    provider.kill();
  }
});

test("it works behind a path prefix", async ({ page, pitot }) => {
  const outside: string[] = [];
  await page.route("**", (route) => {
    const url = route.request().url();
    if (!url.includes("/behind/")) outside.push(url);
    return route.fallback({ url: url.replace("/behind/", "/") });
  });
  await page.goto(`${pitot.url}/behind/#/sign-in?code=${(await pitot.post("/sign-in-codes")).code}`);
  await expect(page.getByText("Pitot itself is healthy")).toBeVisible();
  expect(outside).toEqual([]);
});
