import { button, expect, field, region, test } from "./support/fixtures";

test("the keyboard finds a DAG and triggers it", async ({ page, open }) => {
  await open("/");
  await expect(region(page, "Health")).toBeVisible();
  await page.keyboard.press("Tab");
  await expect(page.getByRole("button", { name: "Skip to content" })).toBeFocused();

  await page.keyboard.press("Control+k");
  await page.getByLabel("DAG or dataset").fill("sales");
  await expect(page.getByRole("dialog").getByRole("option")).toHaveText([/^sales/, /^raw.sales/]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "raw.sales" })).toBeVisible();

  await page.keyboard.press("/");
  await page.keyboard.type("gree");
  await page.keyboard.press("Enter");
  await expect(button(page, "Trigger")).toBeVisible();
  for (const _stop of ["DAGs", "Pause", "Cancel all", "Trigger"]) await page.keyboard.press("Tab");
  await expect(button(page, "Trigger")).toHaveCSS("outline-style", "solid");
  await page.keyboard.press("Enter");
  await expect(field(page, "name")).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(region(page, "Why")).toContainText("Succeeded");
});

test("the theme follows the system until one is chosen", async ({ page, open }) => {
  const [light, dark] = ["rgb(246, 247, 249)", "rgb(15, 18, 23)"];
  const expectPage = (colour: string) => expect(page.locator("body")).toHaveCSS("background-color", colour);
  await open("/pools");
  await expectPage(light);
  await page.emulateMedia({ colorScheme: "dark" });
  await expectPage(dark);
  await page.getByRole("button", { name: "Theme: system" }).click();
  await page.getByRole("button", { name: "Theme: dark" }).click();
  await page.reload();
  await expect(page.getByRole("button", { name: "Theme: light" })).toBeVisible();
  await expectPage(light);
});

test("no view is wider than a phone", async ({ page, pitot, open }) => {
  const run = await pitot.run("grouped", "phone", { state: "success" });
  await page.setViewportSize({ width: 375, height: 700 });
  for (const view of ["/", "/lineage", "/dags", "/dags/grouped", `${run}?task=start`, "/waits", "/events"]) {
    await open(view);
    await expect(page.locator(".loading")).toHaveCount(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), view).toBeLessThanOrEqual(375);
  }
  await open(`${await pitot.run("greet", "phone", { state: "success" })}?task=say`);
  await expect(region(page, "Log").getByText("hello world").last()).toBeInViewport();
});
