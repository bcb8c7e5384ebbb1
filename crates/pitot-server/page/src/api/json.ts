// A 64-bit id does not fit a JavaScript number, so numbers are kept as they were written, where the browser can.

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

export const isRounded = (value: unknown) => Number.isInteger(value) && !Number.isSafeInteger(value);

/** The numbers that `keeps` picks are of use only to `JSON.stringify`, which gives back their very digits. */
export const parseJson = (text: string, keeps: (value: number) => boolean) =>
  JSON.parse(text, (_key, value, context?: { source?: string }) =>
    typeof value === "number" && keeps(value) && rawJSON && context?.source ? rawJSON(context.source) : value,
  );

/** The client calls `json()` only on an answer that states its length, which a proxy may have taken away. */
export async function withExactNumbers(response: Response) {
  if (response.headers.get("Content-Type") !== "application/json") return response;
  const text = await response.text();
  const copy = new Response(text, { status: response.status, headers: { "Content-Length": `${text.length}` } });
  return Object.assign(copy, { json: async () => parseJson(text, isRounded) });
}
