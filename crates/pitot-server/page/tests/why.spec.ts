import { expect, region, test } from "./support/fixtures";

const DAGS = `
for_each: [{name: a}, {name: b}, {name: c}, {name: d}]
dataset: \${{ name }}
freshness: 1ms
---
dag: load
triggered_by: raw
tasks:
  copy: {bash: "test {{ ds }} != 2026-01-25", outlets: [sales]}
  cleanup: {empty: true, after: copy, trigger_rule: all_done}
---
{dag: report, triggered_by: sales & rates & a & b & c & d, tasks: {t: {empty: true}}}
---
{dag: convert, requires: [{dataset: fx, match: latest, max_age: 1h}], tasks: {t: {empty: true}}}
`;

test("the cause comes first, and all that is left out can be reached", async ({ page, bare, open }) => {
  bare.write("dags.yaml", DAGS);
  await bare.until("/dags/convert", { dag: "convert" });
  const days = Array.from({ length: 25 }, (_, day) => `2026-01-${String(day + 1).padStart(2, "0")}`);
  await bare.post("/events", [
    ...days.map((partition) => ({ dataset: "rates", partition })),
    { dataset: "raw", partition: "2026-01-25" },
  ]);
  await open("/dags/report", { server: bare });
  const why = region(page, "Why");
  await expect(why.getByRole("heading")).toHaveText("Upstream, load failed in copy for 2026-01-25");
  await expect(why.getByRole("listitem").first()).toContainText(/load failed.*copy failed: exit code 1/);
  await expect(why.getByText("pending for partition 2026-01-25")).toBeVisible();

  const last = why.getByRole("link", { name: "load lacks raw for 2026-01-21" });
  await expect(last).toBeHidden();
  await why.getByText(/more causes/).click();
  await expect(last).toBeVisible();
  await why.getByText(/more reasons/).click();
  await why.getByRole("link", { name: "and 5 more partitions" }).click();
  await expect(page).toHaveURL(/dags\/report\?tab=pending$/);

  await open(await bare.run("convert", "one", { state: "queued" }), { server: bare });
  await expect(why).toContainText(/requires an event of fx since \d{4}-\d\d-\d\d.*1h before the run was made/);
});
