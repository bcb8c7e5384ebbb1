import { Graph, layout } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}
export interface Box extends Point {
  width: number;
  height: number;
}

/** All that decides the layout. A node without a size is a frame around those that name it as their parent. */
export interface Shape {
  nodes: { id: string; parent?: string; width?: number; height?: number }[];
  edges: { from: string; to: string; labelled?: boolean }[];
}

const MARGIN = 28;
const GAP = 22;
const SHELF_WIDTH = 800;
const LABEL = { width: 54, height: 18, labelpos: "c" };

/** Lays a graph out from left to right. Boxes and routes come in the order of `nodes` and `edges`. */
export function place({ nodes, edges }: Shape) {
  const graph = new Graph({ compound: nodes.some(({ parent }) => parent), multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: GAP, edgesep: GAP, ranksep: 40, marginx: MARGIN, marginy: MARGIN });
  // dagre keeps nodes in plain objects, where a name such as `constructor` would be mistaken.
  const keys = new Map(nodes.map(({ id }, index) => [id, `n${index}`]));
  const key = (id: string) => keys.get(id) ?? "";
  const joined = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const isLoose = ({ id, parent, width }: Shape["nodes"][number]) => width && !parent && !joined.has(id);
  for (const { id, width, height } of nodes.filter((node) => !isLoose(node)))
    graph.setNode(key(id), width ? { width, height } : {});
  for (const { id, parent } of nodes) if (parent) graph.setParent(key(id), key(parent));
  edges.forEach(({ from, to, labelled }, index) => {
    graph.setEdge(key(from), key(to), labelled ? { ...LABEL } : {}, `e${index}`);
  });
  if (graph.nodeCount() > 0) layout(graph);
  const { width = 0, height = MARGIN } = graph.graph();
  const shelve = shelves(Math.max(width, SHELF_WIDTH), height);
  const boxes = nodes.map((node): Box => {
    if (isLoose(node)) return shelve(node.width ?? 0, node.height ?? 0);
    const { x, y, width, height } = graph.node(key(node.id));
    return { x: x - width / 2, y: y - height / 2, width, height };
  });
  const boxOf = new Map(nodes.map(({ id }, index) => [id, boxes[index] as Box]));
  const routes = edges.map(({ from, to }, index) => {
    const { points, x, y } = graph.edge(key(from), key(to), `e${index}`);
    return { path: curve(boxOf.get(from) as Box, points, boxOf.get(to) as Box), label: { x, y } as Point };
  });
  return {
    width: Math.max(width, ...boxes.map((box) => box.x + box.width + MARGIN)),
    height: Math.max(height, ...boxes.map((box) => box.y + box.height + MARGIN)),
    boxes,
    routes,
  };
}

/** Puts nodes without edges in rows below the rest, where they cannot be taken for a part of some chain. */
function shelves(limit: number, top: number) {
  let [x, y] = [MARGIN, top];
  return (width: number, height: number): Box => {
    if (x + width + MARGIN > limit) [x, y] = [MARGIN, y + height + GAP];
    const box = { x, y, width, height };
    x += width + GAP;
    return box;
  };
}

/** Leaves and enters the middle of a side, which is calmer than dagre's straight lines to the corners. */
function curve(from: Box, points: Point[], to: Box) {
  if (to.x <= from.x) return `M${points.map(({ x, y }) => `${x},${y}`).join("L")}`;
  let at = { x: from.x + from.width, y: from.y + from.height / 2 };
  let path = `M${at.x},${at.y}`;
  const end = { x: to.x - 7, y: to.y + to.height / 2 };
  // Between neighbouring ranks there is nothing to steer around.
  const bends = points.length === 3 && to.x - at.x < LABEL.width ? [] : points.slice(1, -1);
  for (const next of [...bends, end]) {
    const middle = (at.x + next.x) / 2;
    path += `C${middle},${at.y} ${middle},${next.y} ${next.x},${next.y}`;
    at = next;
  }
  return `${path}h6`;
}
