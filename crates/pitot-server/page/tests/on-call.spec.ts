import { expect, region, row, test } from "./support/fixtures";
import type { Server } from "./support/server";

const PHONE = { width: 390, height: 760 };

/** Writes the documents as one file, and waits for the DAG that the last one defines. */
async function define(server: Server, ...documents: Record<string, unknown>[]) {
  server.write("dags.yaml", documents.map((document) => JSON.stringify(document)).join("\n---\n"));
  const dag = documents.at(-1)?.dag;
  await server.until(`/dags/${dag}`, { dag });
}

const tasks = { nothing: { empty: true } };

test("a skipped producer is named until it produces", async ({ page, bare, open }) => {
  await define(
    bare,
    { dag: "load", tasks: { copy: { bash: "test {{ run_id }} = full || exit 99", outlets: ["sales"] } } },
    { dag: "report", triggered_by: "sales", tasks },
  );
  await bare.run("load", "empty", { state: "success" });
  await open("/dags/report", { server: bare });
  const why = region(page, "Why");
  await expect(why.getByRole("heading")).toHaveText("Upstream, load skipped copy, which produces sales");
  await expect(why.getByRole("link", { name: /load skipped/ })).toHaveAttribute("href", /runs\/empty\?task=copy$/);
  await bare.run("load", "full", { state: "success" });
  await expect(why.getByRole("heading")).toHaveText("Idle until its next event");
});

test("the name of a DAG that never loaded leads to its file's error", async ({ page, open, expectedErrors }) => {
  expectedErrors.push(/404/);
  await open("/pools");
  await page.getByRole("button", { name: /Jump to/ }).click();
  await page.getByLabel("DAG or dataset").fill("typo");
  await expect(page.getByRole("link", { name: "See the errors in 1 file" })).toBeVisible();
  await page.keyboard.press("Enter");
  await expect(region(page, "Problems in files")).toContainText("did you mean retries?");
});

test("a cancelled run is not blamed on its task", async ({ page, bare, open }) => {
  await define(bare, { dag: "stuck", tasks: { hold: { wait_file: "never" } } });
  await bare.post(`${await bare.run("stuck", "one", { tasks: { hold: { state: "deferred" } } })}/cancel`);
  await open("/dags/stuck", { server: bare });
  await expect(region(page, "Why").getByRole("heading")).toHaveText("The latest run was cancelled");
});

test("a schedule is shown with its time zone", async ({ page, bare, open }) => {
  await define(bare, { dag: "local", schedule: "55 6 * * *", timezone: "Europe/Berlin", tasks });
  await open("/dags/local", { server: bare });
  await expect(page.getByText("55 6 * * * in Europe/Berlin")).toBeVisible();
});

test("a DAG's pending events show its own fate among many", async ({ page, bare, open }) => {
  await define(bare, ...["a", "b", "c", "d", "last"].map((dag) => ({ dag, triggered_by: "left & right", tasks })));
  await bare.post("/events", { dataset: "left" });
  await open("/dags/last?tab=pending", { server: bare });
  await expect(page.locator(".fates")).toContainText(/^last/);
});

test("a phone shows which watcher is broken", async ({ page, open }) => {
  await open("/datasets");
  const badge = row(page, "crm").getByText("broken watcher");
  await expect(badge).toBeAttached();
  await expect(badge).toBeHidden();
  await page.setViewportSize(PHONE);
  await expect(badge).toBeVisible();
});

test("a timeline's labels keep apart on a phone", async ({ page, pitot, open }) => {
  const path = await pitot.run("greet", "narrow", { state: "success" });
  const run = await pitot.get(path);
  const ended_at = new Date(Date.parse(run.created_at) + 400).toISOString();
  await page.route(`**/api/v1${path}`, (route) => route.fulfill({ json: { ...run, ended_at } }));
  await page.setViewportSize(PHONE);
  await open(path);
  const labels = page.locator(".axis .track > :visible");
  await expect(labels.nth(1)).toBeVisible();
  const boxes = await labels.evaluateAll((all) => all.map((label) => label.getBoundingClientRect().toJSON()));
  for (const [at, box] of boxes.slice(1).entries()) expect(box.left).toBeGreaterThanOrEqual(boxes[at].right);
});
