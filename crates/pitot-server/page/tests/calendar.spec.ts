import { expect, link, region, test } from "./support/fixtures";

test("a dataset's calendar names the missing hours, on a phone and by keyboard", async ({ page, pitot, open }) => {
  const hours = Array.from({ length: 24 }, (_, hour) => `2025-03-11T${String(hour).padStart(2, "0")}`);
  const partitions = ["2025-03-03", ...hours.filter((hour) => !hour.endsWith("T05"))];
  await pitot.post(
    "/events",
    partitions.map((partition) => ({ dataset: "hourly", partition })),
  );
  await page.setViewportSize({ width: 390, height: 800 });
  await open("/datasets/hourly");
  const calendar = region(page, "Partitions");
  await expect(link(page, "2025-03-03: the whole day has arrived")).toBeVisible();

  await link(page, "Later").focus();
  for (const key of ["Tab", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight", "Enter"]) {
    await page.keyboard.press(key);
  }
  await expect(link(page, "2025-03-11: 23 of 24 hours")).toBeFocused();
  await expect(calendar).toContainText("Missing: 2025-03-11T05");
  expect(await calendar.evaluate((card) => card.scrollWidth <= card.clientWidth)).toBe(true);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(region(page, "Events").locator("tbody tr")).toHaveText([/2025-03-11T00/]);

  await pitot.post("/events", { dataset: "hourly", partition: "2025-03-11T05" });
  await expect(link(page, "2025-03-11: 24 of 24 hours")).toBeVisible();
  await link(page, "Earlier").click();
  await expect(link(page, "2025-02-28: no event")).toBeVisible();
});
