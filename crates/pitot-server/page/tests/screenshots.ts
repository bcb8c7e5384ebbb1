import { join } from "node:path";
import { actOut } from "./support/demo";
import { expect, region, test } from "./support/fixtures";
import { REPOSITORY, Server } from "./support/server";

test.use({ deviceScaleFactor: 1.5 });

test("the pictures of the README", async ({ page, open }) => {
  async function shoot(name: string, height: number) {
    await page.setViewportSize({ width: 1360, height });
    await page.screenshot({ path: join(REPOSITORY, "docs/images", `${name}.png`) });
  }
  const server = await new Server("demo").start();
  try {
    const run = await actOut(server);
    await open("/dags/revenue_report?tab=lineage", { server });
    await expect(region(page, "Why")).toContainText("exit code 1");
    await expect(page.getByText("1 pending").first()).toBeVisible();
    await shoot("why", 612);

    await page.emulateMedia({ colorScheme: "dark" });
    await open(`${run}?task=publish`, { server });
    await expect(region(page, "Log")).toContainText("duplicate key");
    await expect(region(page, "Why")).toBeVisible();
    await expect(page.locator(".timeline")).toBeVisible();
    await shoot("run", 790);
    await page.close();
  } finally {
    await server.remove();
  }
});
