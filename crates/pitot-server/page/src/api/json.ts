// JavaScript would round a 64-bit id and turn 1.0 into 1, so such numbers are kept as written, where the browser can.

import type { Status } from "./types";

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** The one fraction that the page reckons with. A number that is kept as written is of use only to `JSON.stringify`. */
const RECKONED: keyof Status = "event_lag_seconds";

export const parseJson = (text: string) =>
  JSON.parse(text, (key, value, { source }: { source?: string } = {}) => {
    const wouldChange = typeof value === "number" && source !== `${value}` && key !== RECKONED;
    return wouldChange && source && rawJSON ? rawJSON(source) : value;
  });

/** The client calls `json()` only on an answer that states its length, which a proxy may have taken away. */
export async function withExactNumbers(response: Response) {
  if (response.headers.get("Content-Type") !== "application/json") return response;
  const text = await response.text();
  const copy = new Response(text, { status: response.status, headers: { "Content-Length": `${text.length}` } });
  return Object.assign(copy, { json: async () => parseJson(text) });
}
