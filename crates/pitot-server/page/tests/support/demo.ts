import { expect } from "@playwright/test";
import { runPath, type Server } from "./server";

const day = (ago: number) => new Date(Date.now() - ago * 86_400_000).toISOString().slice(0, 10);

/** Gives the `demo` project a history, whose last load fails. Returns the path of that run. */
export async function actOut(server: Server) {
  const pool = (slots: number) => server.call("PUT", "/pools/warehouse", { slots, description: "Warehouse sessions" });
  const ended = async () => {
    const { items } = await server.get("/runs?dag=load_orders");
    return items.filter((run: { ended_at?: string }) => run.ended_at).length;
  };
  await pool(16);
  for (const ago of [8, 7, 6, 5, 4, 3, 2]) {
    server.write(`landing/manifests/${day(ago)}`);
    server.write(`landing/orders/${day(ago)}.csv`, "id\n");
    await server.post("/events", { dataset: "fx.rates", partition: day(ago), source: "treasury" });
  }
  server.write("landing/orders/orders-copy.csv", "id\n");
  await server.post("/events", { dataset: "raw.clicks", source: "collector" });
  await server.post("/dags/partner_export/backfills", { from: day(4), to: day(1) });
  await expect.poll(ended).toBe(7);

  await pool(1);
  await server.post("/events", { dataset: "fx.rates", partition: day(1), source: "treasury" });
  server.write(`faults/fetch-${day(1)}`, "connection reset by peer\n");
  server.write(`faults/publish-${day(1)}`, 'ERROR: duplicate key value violates unique constraint "orders_pkey"\n');
  server.write(`landing/orders/${day(1)}.csv`, "id\n");
  await server.until("/runs?dag=load_orders&limit=1", { items: [{ state: "running" }] });
  const [run] = (await server.get("/runs?dag=load_orders&limit=1")).items;
  // The manifest lands a little after its orders, so that the timeline has a wait to show.
  await expect.poll(() => Date.now() - Date.parse(run.started_at), { intervals: [100] }).toBeGreaterThan(2500);
  server.write(`landing/manifests/${day(1)}`);
  await expect.poll(ended).toBe(8);
  await server.until("/datasets?q=fx.rates", { items: [{ late: true }] });
  return runPath("load_orders", run.run_id);
}
