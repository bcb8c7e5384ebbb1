import type { Page } from "@playwright/test";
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
  await field(page, "Password").fill("another-one");
  await field(page, "Password").press("Enter");
  await expect(page.getByRole("alert")).toContainText("Replace each ***");
  await field(page, "Extra").fill("");
  await field(page, "Login").fill("etl");
  await confirm(page);
  await expect(row(page, "itself")).toContainText("etl");
  await remove(page, "itself");
});
