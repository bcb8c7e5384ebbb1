import { scaleOf } from "../src/views/run/scale";
import { button, expect, link, region, row, test } from "./support/fixtures";

const DAGS = String.raw`
dag: load
doc_md: "# Loading\n[Runbook](https://example.com/book) <img src=x onerror=alert(1)>"
tasks:
  copy_the_orders_of_every_region_into_the_warehouse_and_check_them:
    bash: printf '10%%\r50%%\r{{ var.value.bucket }}\r\n'; test $PITOT_TRY = 2
    links: {Job: "https://example.com/{{ run_id }}"}
---
dag: tolerant
tasks:
  each: {expand: [0, 1, 0], bash: "exit {{ item }}"}
  tidy: {after: each, trigger_rule: all_done, empty: true}
`;

test("hours between two tries are cut out of the timeline", () => {
  const later = 9 * 3_600_000;
  const { cuts, place } = scaleOf([
    { from: 0, to: 10_000 },
    { from: later, to: later + 10_000 },
  ]);
  expect(cuts).toEqual([{ from: 10_000, to: later }]);
  expect([0, 10_000, later, later + 10_000].map((time) => Math.round(1000 * place(time)))).toEqual([0, 475, 525, 1000]);
});

test("a run's view shows what happened", async ({ page, bare, open }) => {
  bare.write("dags.yaml", DAGS);
  await bare.until("/dags", { items: [{ dag: "load" }, { dag: "tolerant" }] });
  await bare.call("PUT", "/variables/bucket", { value: "monday" });
  await bare.post("/dags/load/runs", { run_id: "one", logical_date: "2026-06-01T21:00:00Z" });
  await bare.until("/dags/load/runs/one", { state: "failed" });
  await bare.call("PUT", "/variables/bucket", { value: "tuesday" });
  const tolerant = await bare.run("tolerant", "one", { state: "success" });

  await test.step("a failed instance counts once, and is found from the grid", async () => {
    await open("/dags/tolerant", { server: bare });
    await page.getByRole("img", { name: "each in one: failed (1 failed, 2 success)" }).click();
    await expect(page.locator(".header")).toContainText("success, but 1 task failed");
    await expect(button(page, "1 failed")).toBeVisible();
    await expect(region(page, "Task each").locator("tbody tr")).toHaveText([
      /each\[1\]failed/,
      /each\[0\]/,
      /each\[2\]/,
    ]);
    await link(page, "Duration").click();
    await expect(page.locator(".durations a")).toHaveAccessibleName(/^one, .* UTC: failed in /);
    await open(`${tolerant}?tab=graph`, { server: bare });
    await page.locator(".node", { hasText: "1 failed, 2 success" }).click();
    await row(page, "each[1]").getByRole("link").click();
    await expect(region(page, "Log")).toContainText("exit code 1");
  });

  await test.step("docs are Markdown, in which HTML stays text", async () => {
    await open("/dags/load?tab=docs", { server: bare });
    await expect(link(page, "Runbook")).toHaveAttribute("href", "https://example.com/book");
    await expect(page.locator(".doc")).toContainText("<img src=x");
  });

  await test.step("dates follow the chosen zone", async () => {
    await open("/dags/load/runs/one?state=failed", { server: bare });
    await expect(page.locator(".header time").first()).toHaveText("2026-06-01 21:00 UTC");
    await page.getByLabel("Time zone").selectOption("Asia/Tokyo");
    await expect(page.locator(".header time").first()).toHaveText("2026-06-02 06:00 GMT+9");
    await page.reload();
    await expect(page.locator(".header time").first()).toHaveText("2026-06-02 06:00 GMT+9");
  });

  await test.step("a new try shows, whatever was chosen before", async () => {
    await page.locator("a.lane").click();
    expect(await page.locator("a.lane .name").evaluate((name) => name.scrollWidth <= name.clientWidth)).toBe(true);
    await expect(page.locator(".lines div").first()).toHaveText("monday");
    await expect(link(page, "Job ↗")).toHaveAttribute("href", "https://example.com/one");
    await link(page, "Tries").click();
    await link(page, "Try 1").click();
    await page.getByLabel("Filter lines").fill("monday");
    await expect(page).toHaveURL(/find=monday/);
    await bare.post("/dags/load/runs/one/clear");
    await expect(region(page, "Log")).toHaveText("tuesday");
    await expect(
      page.getByRole("img", { name: /try 1 working .*\(failed\).*try 2 working .*\(success\)$/ }),
    ).toBeVisible();
    await expect(page).not.toHaveURL(/state=/);
  });

  await test.step("each try has its own command", async () => {
    await link(page, "Rendered").click();
    await page.getByLabel("Try", { exact: true }).selectOption("1");
    await expect(page.locator(".task-panel")).toContainText(/As try 1 ran.*monday/);
  });
});
