import { button, confirm, expect, field, link, region, row, test } from "./support/fixtures";

test("trigger, with conf from params", async ({ page, open }) => {
  await open("/dags/greet");
  await button(page, "Trigger").click();
  await expect(field(page, "Conf")).toHaveValue(
    '{\n  "name": "world",\n  "account": 9007199254740993,\n  "ratio": 1.0\n}',
  );
  await field(page, "Conf").fill("{oops");
  await field(page, "Run id").press("Enter");
  await expect(page.getByRole("alert")).toContainText("Conf is not valid JSON");
  await field(page, "Conf").fill('{"name": 9007199254740993}');
  await confirm(page);
  await page.locator("a.lane").click();
  await expect(region(page, "Log")).toContainText("hello 9007199254740993");
  await link(page, "Details").click();
  await expect(page.locator(".value")).toContainText('"name": 9007199254740993');
});

test("pause, cancel all and unpause", async ({ page, pitot, open }) => {
  await open("/dags/pausable");
  await button(page, "Pause").click();
  await expect(region(page, "Why")).toContainText("Paused");
  const run = await pitot.run("pausable", "held", { state: "queued" });
  await button(page, "Cancel all").click();
  await expect(page.getByRole("dialog")).toContainText("This will touch 1 run");
  await confirm(page);
  await pitot.until(run, { state: "failed" });
  await open("/dags?q=pausable");
  await button(page, "Unpause").click();
  await pitot.until("/dags/pausable", { paused: false });
});

test("clear and mark show first what they touch", async ({ page, pitot, open }) => {
  const run = await pitot.run("failing", "cleared", { state: "failed" });
  pitot.write("mended-cleared");
  await open(`${run}?task=check`);
  await button(page, "Clear task").click();
  await expect(page.locator(".chips li")).toHaveText(["check", "publish"]);
  await field(page, "Downstream too").uncheck();
  await expect(page.locator(".chips li")).toHaveText(["check"]);
  await page.keyboard.press("Escape");
  expect(await pitot.get(run)).toMatchObject({ state: "failed" });
  await button(page, "Clear").click();
  await confirm(page);
  await expect(region(page, "Why")).toContainText("Succeeded");

  const other = await pitot.run("failing", "marked", { state: "failed" });
  await open(`${other}?task=check`);
  await button(page, "Mark task").click();
  await expect(page.locator(".chips")).toContainText("check");
  await confirm(page);
  await pitot.until(other, { state: "success", tasks: { check: { try: 1 } } });
});

test("cancel a run", async ({ page, pitot, open }) => {
  await open(await pitot.run("waiting", "cancelled", { state: "running" }));
  await button(page, "Cancel").click();
  await confirm(page);
  await expect(region(page, "Why")).toContainText(/^Cancelled.*failed: cancelled/);
});

test("backfill, and cancel it", async ({ page, open }) => {
  await open("/dags/daily");
  await button(page, "Backfill").click();
  await field(page, "From").fill("2024-03-01");
  await field(page, "To").fill("2024-03-03");
  await expect(page.locator(".chips li")).toHaveText(["2024-03-01", "2024-03-02", "2024-03-03"]);
  await confirm(page);
  await expect(row(page, "daily")).toContainText("3 running");
  await button(page, "Cancel").click();
  await expect(page.getByRole("dialog")).toContainText("3 runs");
  await confirm(page);
  await expect(row(page, "daily")).toContainText("3 failed");
  await row(page, "daily").getByRole("link").first().click();
  await expect(row(page, "backfill__")).toHaveCount(3);
});

test("publish, discard and replay", async ({ page, open }) => {
  await open("/datasets/left");
  await button(page, "Publish").click();
  await field(page, "Extra").fill('{"rows": 7}');
  await confirm(page);
  await row(page, "pending").getByRole("link").first().click();
  await expect(region(page, "Details")).toContainText('"rows": 7');
  await button(page, "Discard").click();
  await expect(page.getByRole("dialog")).toContainText("This will touch 1 event");
  await confirm(page);
  await expect(region(page, "Path")).toContainText("dropped");
  await button(page, "Replay").click();
  await expect(page.getByRole("dialog")).toContainText("This will reach joiner");
  await confirm(page);

  await open("/dags/joiner");
  await expect(region(page, "Why")).toContainText("Waiting for right");
  await link(page, "Pending events").click();
  await expect(row(page, "a replay")).toBeVisible();
  await button(page, "Discard all").click();
  await confirm(page);
  await expect(page.getByText("No event is pending", { exact: true })).toBeVisible();
});
