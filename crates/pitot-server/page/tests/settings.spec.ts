import type { Page, Route } from "@playwright/test";
import { button, confirm, expect, field, row, test } from "./support/fixtures";

const SECRET = "hunter2-very-secret";

const press = (page: Page, name: string, verb: string) => row(page, name).getByRole("button", { name: verb }).click();

async function remove(page: Page, name: string) {
  await press(page, name, "Delete");
  await confirm(page);
  await expect(row(page, name)).toBeHidden();
}

test("pools", async ({ page, open }) => {
  await open("/pools");
  await button(page, "Add pool").click();
  await field(page, "Name").fill("gpu");
  await field(page, "Slots").fill("4");
  await confirm(page);
  await expect(row(page, "gpu")).toContainText("0 of 4");
  await press(page, "gpu", "Edit");
  await field(page, "Slots").fill("-1");
  await confirm(page);
  await expect(row(page, "gpu")).toContainText("unlimited");
  await remove(page, "gpu");
});

test("a secret variable is written and never shown", async ({ page, open }) => {
  await open("/variables");
  await button(page, "Add variable").click();
  await field(page, "Key").fill("api_key");
  await field(page, "Value").fill(SECRET);
  await confirm(page);
  await press(page, "api_key", "Edit");
  await expect(field(page, "Value")).toHaveValue("");
  expect(await page.content()).not.toContain(SECRET);
  await page.keyboard.press("Escape");
  await remove(page, "api_key");
});

test("a connection's secrets are never shown, nor lost by an edit", async ({ page, pitot, open }) => {
  await open("/connections");
  await button(page, "Add connection").click();
  const extra = JSON.stringify({ api_key: SECRET });
  const values = { Id: "itself", Type: "http", Host: `${pitot.url}/healthz`, Password: SECRET, Extra: extra };
  for (const [label, value] of Object.entries(values)) await field(page, label).fill(value);
  await confirm(page);
  await press(page, "itself", "Test");
  await expect(page.getByRole("status")).toContainText("itself: ");

  await press(page, "itself", "Edit");
  await expect(field(page, "Password")).toHaveValue("");
  await expect(field(page, "Extra")).toHaveValue(/"\*\*\*"/);
  expect(await page.content()).not.toContain(SECRET);
  await field(page, "Login").fill("etl");
  await confirm(page);
  await expect(row(page, "itself")).toContainText("etl");
  expect(await pitot.get("/connections/itself")).toMatchObject({ password: "***", extra: { api_key: "***" } });
  await remove(page, "itself");
});

test("nothing stored or typed is lost unasked", async ({ page, pitot, open, expectedErrors }) => {
  expectedErrors.push(/status of (400|401|412)/);
  const alert = page.getByRole("dialog").getByRole("alert");
  const save = () => page.locator("dialog [type=submit]").click();
  await pitot.call("PUT", "/variables/limits", { value: '{"rows": 1}' });
  await open("/variables");
  await button(page, "Add variable").click();
  await field(page, "Key").fill("limits");
  await save();
  await expect(alert).toContainText("variable limits exists already");
  await page.keyboard.press("Escape");

  await press(page, "limits", "Edit");
  await field(page, "Value").fill('{"rows": 2');
  await save();
  await expect(alert).toContainText("not valid JSON");
  await field(page, "Value").fill('{"rows": 2}');
  await pitot.call("PUT", "/variables/limits", { value: "theirs" });
  await save();
  await expect(page.getByRole("dialog")).toContainText("has been changed since you read it");
  await expect(page.locator("dialog .value")).toHaveText("theirs");
  await field(page, "Replace it with mine").check();

  // A slow save must not close the dialog that is open when it lands.
  const held = new Promise<Route>((resolve) => void page.route("**/variables/limits*", resolve, { times: 1 }));
  await save();
  const slow = await held;
  await page.keyboard.press("Escape");
  await button(page, "Add variable").click();
  await field(page, "Key").fill("typed");
  await slow.continue();
  await pitot.until("/variables/limits", { value: '{"rows": 2}' });
  await expect(page.locator(".toast")).toContainText("stored variable limits");

  await page.route("**/api/v1/**", (route) => route.fulfill({ status: 401 }));
  await save();
  await expect(alert).toContainText("Your session has ended");
  await expect(page.locator(".frame")).toHaveCount(0);
  await expect(field(page, "Key")).toHaveValue("typed");
});
