import type { Edge } from "./diagram";

/** Returns the nodes that lie on one side of `start`, nearest first, each with the number of arrows that lead to it. */
export function reach(edges: Edge[], start: string, side: "upstream" | "downstream") {
  const [near, far] = side === "upstream" ? (["to", "from"] as const) : (["from", "to"] as const);
  const steps = new Map([[start, 0]]);
  // Iterating a map also visits the entries that are added meanwhile.
  for (const [node, distance] of steps) {
    for (const edge of edges) if (edge[near] === node && !steps.has(edge[far])) steps.set(edge[far], distance + 1);
  }
  steps.delete(start);
  return steps;
}
