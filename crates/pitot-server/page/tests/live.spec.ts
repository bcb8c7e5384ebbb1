import { button, expect, field, region, row, test } from "./support/fixtures";

test("an update leaves an open dialog, its text and the focus alone", async ({ page, pitot, open }) => {
  await open("/events?dataset=ticks");
  await button(page, "Publish").click();
  await field(page, "Partition").fill("half typed");
  await pitot.post("/events", { dataset: "ticks", partition: "first" });
  await expect(page.locator("tbody")).toContainText("first");
  await expect(field(page, "Partition")).toHaveValue("half typed");
  await expect(field(page, "Partition")).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(button(page, "Publish")).toBeFocused();

  const first = row(page, "first").getByRole("link").first();
  await first.focus();
  await pitot.post("/events", { dataset: "ticks", partition: "second" });
  await expect(row(page, "second")).toBeVisible();
  await expect(first).toBeFocused();
});

test("an update leaves a graph's zoom alone", async ({ page, pitot, open }) => {
  await open("/lineage?dag=consumer");
  await button(page, "Zoom in").click();
  await expect(page.locator(".plane")).toHaveAttribute("style", /scale\(1.25\)/);
  await pitot.post("/dags/consumer/pause");
  await expect(page.locator(".node", { hasText: "consumer" })).toContainText("paused");
  await expect(page.locator(".plane")).toHaveAttribute("style", /scale\(1.25\)/);
  await pitot.post("/dags/consumer/unpause");
});

test("a log grows as it is written", async ({ page, pitot, open }) => {
  await open(`${await pitot.run("chatty", "one", { state: "running" })}?task=talk`);
  await expect(region(page, "Log")).toContainText("début");
  pitot.write("chatty-on");
  await expect(region(page, "Log")).toContainText(/début\s*fin/);
  await expect(region(page, "Log").getByText("début", { exact: true })).toHaveCount(1);
});

test("an empty server says what to try, and an outage ends by itself", async ({ page, bare, open, expectedErrors }) => {
  expectedErrors.push(/net::ERR_|503/);
  const hints = {
    "/": "pitot check",
    "/lineage": "triggered_by",
    "/dags": "pitot check",
    "/runs": "pitot dags trigger",
    "/waits": "wait_s3",
    "/backfills": "pitot backfill",
    "/dead-letters": "partition",
    "/events": "pitot publish DATASET",
    "/datasets": "pitot publish NAME",
  };
  for (const [view, hint] of Object.entries(hints)) {
    await open(view, { server: bare });
    await expect(page.locator(".empty")).toContainText(hint);
  }
  await bare.stop();
  await expect(page.getByText("Not live.")).toBeVisible();
  await bare.start();
  await bare.post("/events", { dataset: "afterwards" });
  await expect(row(page, "afterwards")).toBeVisible();
  await expect(page.getByRole("alert")).toBeHidden();
});
