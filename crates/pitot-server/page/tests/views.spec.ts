import { button, confirm, expect, link, region, row, test } from "./support/fixtures";

test("the overview and a DAG's why lead to the cause upstream", async ({ page, pitot, open }) => {
  pitot.write("inbox/2026-01-31.csv", "id\n");
  pitot.write("inbox/undated.csv", "id\n");
  await pitot.until("/runs?dag=load", { items: [{ state: "failed" }] });
  await pitot.post("/events", { dataset: "rates", partition: "2026-01-31" });
  await open("/");
  await expect(region(page, "Health")).toContainText("healthy");
  await expect(region(page, "Failed runs")).toContainText("copy failed");
  await expect(region(page, "Late datasets")).toContainText("rates");
  await expect(region(page, "Broken watchers")).toContainText("absent");
  await expect(region(page, "Problems in files")).toContainText("did you mean retries?");
  await region(page, "Dead letters").getByRole("link").click();
  await expect(page.getByRole("table")).toContainText("undated.csv");

  await open("/lineage?dag=report");
  await expect(page.locator(".node")).toHaveText([/file watcher/, /raw.sales/, /load.*failed/, /./, /./, /report/]);
  await expect(page.locator(".node", { hasText: "rates" })).toContainText("late");
  await expect(page.getByText("1 pending")).toBeVisible();
  await page.locator(".node", { hasText: "report" }).click();

  const why = region(page, "Why");
  await expect(why.getByRole("heading")).toHaveText(/^Upstream, load failed for \d{4}-\d\d-\d\d$/);
  await expect(why.getByRole("link", { name: "sales", exact: true })).toHaveAttribute("href", "#/datasets/sales");
  await why.getByRole("link", { name: "copy" }).click();
  await expect(region(page, "Log")).toContainText("the disk is full");
  await region(page, "Caused by").getByRole("link", { name: "its watcher" }).click();
  await expect(page.getByRole("main")).toContainText("file, watching");

  await open("/datasets");
  await button(page, "Broken watcher").click();
  await expect(page.locator("tbody tr")).toHaveText([/crm/]);
});

test("a DAG has a grid, a graph with groups, next runs and its source", async ({ page, pitot, open }) => {
  await pitot.run("grouped", "one", { state: "success" });
  await open("/dags/grouped");
  await expect(page.getByRole("img", { name: "constructor in one: success" })).toBeVisible();

  await link(page, "Graph").click();
  await expect(page.locator(".node strong")).toHaveText(["start", "fetch", "clean", "constructor"]);
  await link(page, "Collapse stage").click();
  await page.reload();
  await expect(page.locator(".node")).toHaveText([/start/, /stage.*2 tasks/, /mapped/]);
  await page.locator(".node").last().click();
  await expect(page.getByRole("main")).toContainText("stage.inner.clean");

  await link(page, "Details").click();
  await expect(page.locator(".facts time").first()).toHaveAttribute("title", /-01-01 00:00:00 UTC$/);
  await link(page, "Source").click();
  await expect(region(page, "Source")).toContainText("dag: grouped");

  await open("/dags/grouped/runs/one?tab=graph");
  await expect(page.locator(".node").last()).toContainText("success");
});

test("a task has the logs of each try, templates and XCom, all by link", async ({ page, pitot, open }) => {
  await open(await pitot.run("flaky", "one", { state: "success" }));
  await expect(page.getByRole("img", { name: /try 1 working .*, until a retry .*, try 2 working / })).toBeVisible();
  await page.locator("a.lane").click();
  await expect(region(page, "Log")).toContainText("second");
  await link(page, "Rendered").click();
  await expect(region(page, "Task fetch")).toContainText("test -e flaky-tried");
  await link(page, "XCom").click();
  await expect(region(page, "Task fetch")).toContainText("return_valuesecond");
  await link(page, "Tries").click();
  await link(page, "Try 1").click();
  await page.reload();
  await expect(region(page, "Log")).toContainText("first");
});

test("an event shows its path from producer to run", async ({ page, pitot, open }) => {
  await pitot.run("producer", "one", { state: "success" });
  await open("/events?dataset=made");
  await expect(row(page, "producer / make")).toContainText(/consumer.*claimed by.*success/);
  await row(page, "producer / make").getByRole("link").first().click();
  await expect(region(page, "Path")).toContainText(/producer \/ make.*made.*consumer.*success/);
});

test("waits are grouped and searched, and end in plain sight", async ({ page, pitot, open }) => {
  const deferred = { tasks: { flag: { state: "deferred" } } };
  await pitot.run("waiting", "alpha", deferred);
  const beta = await pitot.run("waiting", "beta", deferred);
  await open("/");
  await expect(region(page, "Longest waits")).toContainText("waiting / flag");
  await open("/waits");
  await region(page, "What is watched").getByRole("link", { name: /^file/ }).first().click();
  await expect(page).toHaveURL(/source=file/);
  await open("/waits");
  await page.getByRole("searchbox").fill("flags/beta");
  await expect(row(page, "flags/alpha")).toBeHidden();
  await page.reload();
  await expect(page.getByRole("searchbox")).toHaveValue("flags/beta");
  await row(page, "flags/beta").getByRole("link", { name: "flag" }).click();
  await expect(page).toHaveURL(`${pitot.url}/#${beta}?task=flag`);
  await expect(region(page, "Why")).toContainText(/Waiting in flag.*Seeks.*flags\/beta.*Last saw.*Next/);

  pitot.write("flags/beta");
  await expect(region(page, "Why")).toContainText("Succeeded");
  await expect(page.getByRole("img", { name: /waiting \d/ })).toBeVisible();
});

test("a wait without a DAG is listed and cancelled", async ({ page, pitot, open }) => {
  await pitot.post("/waits", { id: "by-itself", wait_time: { delta: "1h" } });
  await open("/waits");
  await expect(region(page, "Waits without a DAG")).toContainText(/by-itself.*gives up in/);
  await row(page, "by-itself").getByRole("button", { name: "Cancel" }).click();
  await confirm(page);
  await expect(row(page, "by-itself")).toBeHidden();
  expect(await pitot.get("/waits/by-itself")).toMatchObject({ state: "cancelled" });
});

test("outside text stays text", async ({ page, pitot, open }) => {
  const html = `<img src=x onerror=alert(1)><b>"bold"</b> a/b?c=#d%`;
  const run = await pitot.run("greet", html, { state: "success" }, { name: html });
  await pitot.post("/events", { dataset: html, partition: html, id: html, extra: { [html]: html } });
  const [{ seq }] = (await pitot.get(`/events?dataset=${encodeURIComponent(html)}`)).items;
  const views = [`${run}?task=say`, `${run}?task=say&pane=rendered&tab=details`, "/runs?state=success"];
  for (const view of [...views, `/events/${seq}`, `/datasets/${encodeURIComponent(html)}`]) {
    await open(view);
    await expect(page.locator("main .card").last()).toContainText(html);
    await expect(page.locator("main img, main b")).toHaveCount(0);
  }
  await open("/dags/greet");
  await expect(page.getByText("Says <b>hello</b>")).toBeVisible();
});

test("wrong links say what is wrong", async ({ page, open, expectedErrors }) => {
  expectedErrors.push(/404/);
  await open("/dags/gret");
  await expect(page.getByRole("alert")).toContainText("greet");
  await open("/nowhere/%zz");
  await expect(page.getByText("This link leads nowhere")).toBeVisible();
});
