import { button, expect, link, region, test } from "./support/fixtures";

const numbers = (count: number) => Array.from({ length: count }, (_, at) => at);

test("listings are paged, and a page has a link", async ({ page, pitot, open }) => {
  await pitot.post(
    "/events",
    numbers(120).map((at) => ({ dataset: "many", partition: `part-${at}` })),
  );
  const rows = page.locator("tbody tr");
  await open("/datasets/many");
  await expect(rows).toHaveCount(50);
  await link(page, "Next").click();
  await expect(rows.first()).toContainText("part-69");
  await link(page, "Next").click();
  await expect(rows).toHaveCount(20);
  await link(page, "Previous").click();
  await page.reload();
  await expect(rows.first()).toContainText("part-69");
  await page.getByLabel("Exact partition").fill("part-119");
  await expect(rows).toHaveText([/part-119/]);
});

test("a DAG of 10,000 tasks is capped and filtered, and says so", async ({ page, bare, open }) => {
  const tasks = numbers(10_000).map(
    (at) => `  t${at}: {empty: true${at ? `, after: t${Math.floor((at - 1) / 3)}` : ""}}`,
  );
  bare.write("huge.yaml", `dag: huge\ntasks:\n${tasks.join("\n")}\n`);
  await bare.until("/dags", { items: [{ dag: "huge" }] });
  await bare.post("/dags/huge/runs", { run_id: "one" });
  await bare.until("/runs", { items: [{ state: "success" }] });
  await open("/dags/huge", { server: bare });
  await expect(page.locator(".note")).toContainText("the first 100 of 10,000 tasks");
  await link(page, "Graph").click();
  await expect(page.locator(".note")).toContainText("the first 150 of 10,000 tasks");
  await open("/dags/huge/runs/one", { server: bare });
  await expect(page.locator(".note")).toContainText("200 of 10,000 tasks");
  await page.getByLabel("Filter tasks").fill("t9999");
  await expect(page.locator("a.lane")).toHaveText([/t9999/]);
});

test("a log of megabytes shows its end, and is filtered and downloaded whole", async ({ page, pitot, open }) => {
  await open(`${await pitot.run("verbose", "one", { state: "success" })}?task=flood`);
  await expect(page.locator(".note")).toContainText("the last 2,000 of 60,00");
  await expect(page.locator(".lines div").last()).toBeInViewport();
  await page.getByLabel("Filter lines").fill("line 7 of");
  await expect(region(page, "Log")).toHaveText("line 7 of a log that is megabytes long");
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Download").click()]);
  expect(download.suggestedFilename()).toBe("flood.1.log");
});
