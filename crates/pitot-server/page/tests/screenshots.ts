import { join } from "node:path";
import { actOut } from "./support/demo";
import { expect, region, test } from "./support/fixtures";
import { REPOSITORY, Server } from "./support/server";

test.use({ viewport: { width: 1440, height: 720 }, deviceScaleFactor: 1.5 });

test("the pictures of the README", async ({ page, open }) => {
  const shoot = (name: string) => page.screenshot({ path: join(REPOSITORY, "docs/images", `${name}.png`) });
  const server = await new Server("demo").start();
  try {
    const run = await actOut(server);
    await open("/lineage", { server });
    await expect(page.getByText("1 pending").first()).toBeVisible();
    await shoot("lineage");

    await page.emulateMedia({ colorScheme: "dark" });
    await open(`${run}?task=publish`, { server });
    await expect(region(page, "Log")).toContainText("duplicate key");
    await expect(region(page, "Why")).toBeVisible();
    await expect(page.locator(".timeline")).toBeVisible();
    await shoot("run");
    await page.close();
  } finally {
    await server.remove();
  }
});
