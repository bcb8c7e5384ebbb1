import { button, expect, link, test } from "./support/fixtures";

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

  const token = await page.evaluate(() => localStorage.getItem("pitot:/:token"));
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByText("pitot open", { exact: true })).toBeVisible();
  expect((await fetch(`${pitot.url}/api/v1/dags`, { headers: { Authorization: `Bearer ${token}` } })).status).toBe(401);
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
  await box.fill("wrong");
  await box.press("Enter");
  await expect(page.getByRole("alert")).toBeVisible();
  await box.fill(token);
  await box.press("Enter");

  await expect(link(page, "Source")).toHaveAttribute("aria-current", "true");
  await expect(button(page, "Trigger")).toBeHidden();
  await expect(page.getByRole("link", { name: "Connections" })).toBeHidden();
  await pitot.call("DELETE", "/tokens/viewer");
  await pitot.post("/events", { dataset: "nudge" });
  await expect(box).toBeVisible();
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
