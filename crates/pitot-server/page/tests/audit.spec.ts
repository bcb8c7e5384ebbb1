import { button, confirm, expect, field, link, region, row, test } from "./support/fixtures";

test("a person approves with a note, and the run and the trail say so", async ({
  page,
  bare,
  open,
  expectedErrors,
}) => {
  // The question may be read once more while its answer is being committed.
  expectedErrors.push(/409.*approval/);
  bare.write("ship.yaml", 'dag: ship\ntasks:\n  sign: {wait_approval: "Ship <b>{{ run_id }}</b>?"}\n');
  await bare.until("/dags", { items: [{ dag: "ship" }] });
  await bare.post("/dags/ship/runs", { run_id: "one" });
  await open("/dags/ship/runs/one", { server: bare });
  await expect(region(page, "Waiting for a person")).toContainText("Ship <b>one</b>?");
  await button(page, "Approve").click();
  await field(page, "Note").fill("totals match");
  await confirm(page);
  await expect(region(page, "Who did what").locator("tbody tr")).toHaveText([
    /approve task.*totals match/,
    /root.*trigger run/,
  ]);
  await expect(region(page, "Waiting for a person")).toBeHidden();

  await link(page, "The DAG's trail").click();
  await expect(page.locator("tbody tr")).toHaveCount(2);
  await page.getByLabel("Search the trail").fill("TOTALS");
  await expect(page.locator("tbody tr")).toHaveCount(1);
  await expect(row(page, "totals match")).toContainText("ship/one/sign");
});
