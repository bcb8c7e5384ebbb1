import { button, confirm, expect, field, link, region, row, test } from "./support/fixtures";

test("trigger sends only the params that were changed", async ({ page, open }) => {
  await open("/dags/greet");
  await button(page, "Trigger").click();
  await expect(field(page, "account")).toHaveValue("9007199254740993");
  await expect(field(page, "ratio")).toHaveValue("1.0");
  const [untouched] = await Promise.all([page.waitForRequest((sent) => sent.method() === "POST"), confirm(page)]);
  expect(untouched.postDataJSON()).not.toHaveProperty("conf");

  await open("/dags/greet");
  await button(page, "Trigger").click();
  await field(page, "Conf").fill('{"nmae": 1}');
  await expect(page.getByRole("alert")).toContainText("no param nmae");
  await field(page, "Conf").fill("{oops");
  await field(page, "Run id").press("Enter");
  await expect(page.getByRole("alert")).toContainText("Conf is not valid JSON");
  await field(page, "Conf").fill('{"name": "them"}');
  await field(page, "name").fill("you");
  await field(page, "Run id").press("Enter");
  await expect(page.getByRole("alert")).toContainText("name is set both in its own field and in Conf");
  await field(page, "Conf").fill("");
  await field(page, "account").fill('"three"');
  await field(page, "Run id").press("Enter");
  await expect(page.getByRole("alert")).toContainText("account must be a number");
  await field(page, "account").fill("9007199254740995");
  await confirm(page);
  await page.locator("a.lane").click();
  await expect(region(page, "Log")).toContainText("hello you");
  await link(page, "Details").click();
  await expect(page.locator(".value")).toHaveText('{ "name": "you", "account": 9007199254740995 }');
});

test("pause, cancel all and unpause", async ({ page, pitot, open }) => {
  await open("/dags/pausable");
  await button(page, "Pause").click();
  await expect(region(page, "Why")).toContainText("Paused");
  const run = await pitot.run("pausable", "held", { state: "queued" });
  await button(page, "Cancel all").click();
  await expect(page.getByRole("dialog")).toContainText("This will touch 1 run");
  const later = await pitot.run("pausable", "later", { state: "queued" });
  await confirm(page);
  await pitot.until(run, { state: "failed" });
  expect(await pitot.get(later)).toMatchObject({ state: "queued" });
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
  await expect(page.locator(".chips")).toHaveText(["check", "publish"]);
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
  await expect(row(page, "daily")).toContainText("3 cancelled");
  await row(page, "daily").getByRole("link").first().click();
  await expect(row(page, "backfill__")).toHaveCount(3);
});

test("a dialog outlasts an outage, a lost reply and a changed preview", async ({
  page,
  pitot,
  open,
  expectedErrors,
}) => {
  expectedErrors.push(/\/clear/);
  const run = await pitot.run("failing", "unlucky", { state: "failed" });
  const dialog = page.getByRole("dialog");
  await open(run);
  await page.route("**/clear*", (route) => route.abort(), { times: 1 });
  await button(page, "Clear").click();
  await expect(dialog).toContainText("This will touch 1 run, 2 tasks");

  await pitot.post(`${run}/clear`);
  await pitot.until(run, { state: "failed", tasks: { check: { try: 2 } } });
  await dialog.locator("[type=submit]").click();
  await expect(dialog.getByRole("alert")).toContainText("changed since the preview");
  await expect(dialog).toContainText("This will touch 1 run, 2 tasks");

  await field(page, "Note").fill("the disk has room again");
  await page.route("**/clear*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await dialog.locator("[type=submit]").click();
  await expect(dialog.getByRole("alert")).toContainText("may have been done already");
  await pitot.until(run, { state: "failed", tasks: { check: { try: 3 } } });
  await confirm(page);
  expect(await pitot.get(run)).toMatchObject({ state: "failed", tasks: { check: { try: 3 } } });
  expect(JSON.stringify(await pitot.get("/audit"))).toContain("the disk has room again");
});

test("many runs at once", async ({ page, pitot, open, expectedErrors }) => {
  // The preview learns in this way that a run has ended.
  expectedErrors.push(/409.*ended\/cancel/);
  const ended = await pitot.run("batch", "ended", { state: "running" });
  const going = await pitot.run("batch", "going", { state: "running" });
  const spared = await pitot.run("batch", "spared", { state: "running" });
  await pitot.post(`${ended}/cancel`);
  await open("/runs?dag=batch");
  await page.getByLabel("Select all runs").check();
  await page.getByLabel("Select spared").uncheck();
  await button(page, "Cancel").click();
  await expect(page.getByRole("dialog")).toContainText(/touch 1 run.*batch\/ended is left alone.*batch\/going: 1 task/);
  await confirm(page);
  expect([await pitot.get(going), await pitot.get(spared)]).toMatchObject([{ state: "failed" }, { state: "running" }]);

  await page.getByLabel("Select going").check();
  await button(page, "Delete").click();
  await confirm(page);
  await expect(page.locator("tbody tr")).toHaveText([/spared/]);
  await pitot.post(`${spared}/cancel`);
});

test("publishing to a mistyped dataset says so, and discarding keeps to the filter", async ({ page, pitot, open }) => {
  await open("/events");
  await button(page, "Publish").click();
  await field(page, "Dataset").fill("eest");
  await field(page, "Dataset").press("Enter");
  await expect(page.getByRole("alert")).toContainText(/no DAG uses the dataset "eest".*east/);
  await field(page, "Dataset").fill("east");
  await field(page, "Id").fill("unwanted");
  await confirm(page);
  await pitot.post("/events", { dataset: "east", id: "wanted" });
  await pitot.until("/events?pending_for=compass", { items: [{ id: "wanted" }, { id: "unwanted" }] });

  await open("/events?pending_for=compass&id=unwanted");
  await button(page, "Discard all").click();
  await expect(page.getByRole("dialog")).toContainText("This will touch 1 event");
  await confirm(page);
  await pitot.until("/events?pending_for=compass", { items: [{ id: "wanted" }] });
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
