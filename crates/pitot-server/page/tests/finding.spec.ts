import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { shortNames } from "../src/graph/short-names";
import { button, expect, link, region, row, test } from "./support/fixtures";
import type { Server } from "./support/server";

const LAKE = "s3://company-datalake-prod/marts/finance";
const LONG = "a_name_so_long_that_it_would_fill_the_whole_screen_of_any_phone";
const produce = (dataset: string) => ({ make: { empty: true, outlets: [dataset] } });

/** Writes the documents as one file, and waits for the DAG that the last one defines. */
async function define(server: Server, ...documents: Record<string, unknown>[]) {
  server.write("dags.yaml", documents.map((document) => JSON.stringify(document)).join("\n---\n"));
  const dag = documents.at(-1)?.dag;
  await server.until(`/dags/${dag}`, { dag });
}

test("long names are shortened to the parts that tell them apart", () => {
  const names = ["eu/orders/current/v1", "eu/orders/current/v2", "us/orders/current/v1"].map((end) => `${LAKE}/${end}`);
  expect([...shortNames([...names, "raw.sales"]).values()]).toEqual(["…eu/…v1", "…eu/…v2", "…us/…v1", "raw.sales"]);
});

test("a file is found and followed, and so are its runs and its lineage", async ({ page, bare, open }) => {
  const [clean, mart] = [`${LAKE}/clean/current`, `${LAKE}/mart/current`];
  await define(
    bare,
    ...Array.from({ length: 9 }, (_, at) => ({ dag: `a${at}_orders`, tasks: produce(`other${at}`) })),
    { dag: "orders", tags: ["nightly"], triggered_by: "raw", tasks: produce(clean) },
    { dag: "model", triggered_by: clean, tasks: produce(mart) },
    { dag: LONG, triggered_by: mart, tasks: { send: { empty: true } } },
  );
  await bare.post(
    "/events",
    ["north", "south"].map((name) => ({ dataset: "raw", extra: { key: `inbox/${name}.csv` } })),
  );
  await bare.until(`/runs?dag=${LONG}`, { items: [{ state: "success" }, { state: "success" }] });
  const rows = page.locator("tbody tr");

  await open("/events", { server: bare });
  await page.getByLabel("Search by file name").fill("SOUTH.csv");
  await expect(rows).toHaveText([/inbox\/south.csv/]);
  await rows.getByRole("link").first().click();
  const onwards = region(page, "Led to").getByRole("listitem");
  await expect(onwards).toHaveText([/^orders/, /clean/, /^model/, /mart/, new RegExp(`^${LONG}.*success`)]);
  await onwards.nth(2).getByRole("link").last().click();
  await expect(region(page, "Came from").getByRole("listitem").last()).toContainText("inbox/south.csv");
  await expect(region(page, "Produced")).toContainText(mart);

  await open("/runs?state=bogus&dag=model", { server: bare });
  await expect(page.locator(".note")).toContainText("cannot be “bogus”");
  await expect(rows).toHaveText([/model/, /model/]);
  await button(page, "Clear filters").click();
  await expect(rows).toHaveCount(6);
  await page.getByLabel("Tag").fill("nightly");
  await page.keyboard.press("Enter");
  await expect(rows).toHaveText([/orders/, /orders/]);
  await page.getByLabel("To", { exact: true }).fill("2020-01-31");
  await expect(page).toHaveURL(/tag=nightly&until=2020-02-01T00%3A00%3A00Z$/);
  await page.reload();
  await expect(page.getByLabel("To", { exact: true })).toHaveValue("2020-01-31");
  await button(page, "Show all").click();
  await expect(rows).toHaveCount(6);

  await open("/lineage?q=clean", { server: bare });
  await expect(page.locator(".node:not(.faded)")).toHaveText([/…clean\/current/]);
  await page.getByRole("navigation", { name: "Matches" }).getByRole("link").click();
  await expect(region(page, "Upstream").getByRole("link")).toHaveText(["orders", "raw"]);
  await expect(region(page, "Downstream").getByRole("link")).toHaveText(["model", mart, LONG]);

  await page.keyboard.press("/");
  await page.keyboard.type("orders");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("orders");

  for (const width of [1360, 375]) {
    await page.setViewportSize({ width, height: 700 });
    for (const view of ["/events", "/dags", "/datasets", "/runs"]) {
      await open(view, { server: bare });
      await expect(rows.filter({ hasText: view === "/datasets" ? mart : LONG }).first()).toBeVisible();
      const overflow = () => page.locator(".scroll").evaluate((table) => table.scrollWidth - table.clientWidth);
      await expect.poll(overflow, `${view} at ${width}`).toBe(0);
    }
    await expect(rows.first().getByText(/^ended/)).toBeVisible();
  }

  await open(`/lineage?q=${LONG}`, { server: bare });
  await expect(page.locator(".node:not(.faded)")).toBeInViewport();
  await page.getByRole("searchbox").fill("raw");
  await expect(page.locator(".node", { hasText: "raw" })).toBeInViewport();
});

test("the next page opens at the top, and a filter hides no new event", async ({ page, bare, open }) => {
  await define(bare, { dag: "pager", tasks: produce("paged") });
  await bare.post(
    "/events",
    Array.from({ length: 100 }, () => ({ dataset: "paged", partition: "old" })),
  );
  await open("/datasets/paged?partition=old", { server: bare });
  await link(page, "Next").click();
  await expect(link(page, "Previous")).toBeAttached();
  expect(await page.evaluate(() => scrollY)).toBe(0);

  await button(page, "Publish").click();
  await page.getByRole("dialog").getByLabel("Partition").fill("brand new");
  await page.locator("dialog [type=submit]").click();
  await expect(row(page, "brand new")).toBeVisible();
});

test("a failing wait comes first, and the overview names it and each project", async ({ page, bare, open }) => {
  const flags = { one: { wait_file: "one" }, two: { wait_file: "two" } };
  const hangsUp = createServer((socket) => socket.destroy())
    .listen(0, "127.0.0.1")
    .unref();
  await once(hangsUp, "listening");
  const wait_http = `http://127.0.0.1:${(hangsUp.address() as AddressInfo).port}/`;
  await define(bare, { dag: "patient", tasks: flags }, { dag: "unlucky", tasks: { ask: { wait_http } } });
  for (const dag of ["patient", "unlucky"]) await bare.post(`/dags/${dag}/runs`);
  await open("/", { server: bare });
  await expect(region(page, "Failing waits")).toContainText("unlucky / ask");
  await expect(region(page, "Projects")).toContainText(/default.*from a folder/);
  await open("/waits", { server: bare });
  await expect(page.locator("tbody tr")).toHaveText([/^http/, /^file/, /^ask/, /^one/, /^two/]);
});

test("a server that stops answering is not shown as live", async ({ page, open }) => {
  await page.clock.install();
  const asked = page.waitForRequest(/changes\?after/);
  await page.route(/changes\?after/, () => {});
  await open("/pools");
  await asked;
  await page.clock.fastForward(7000);
  await expect(page.getByRole("alert")).toContainText("not answering", { timeout: 5000 });
});
