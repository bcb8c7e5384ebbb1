import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Icon, type IconName } from "../ui/icon";
import type { Tone } from "../ui/state";
import { type Box, place } from "./place";
import { reach } from "./reach";
import { Viewport } from "./viewport";

export interface Node {
  id: string;
  parent?: string;
  /** `frame` surrounds the nodes of an open group. */
  kind: "dag" | "dataset" | "watcher" | "task" | "group" | "frame";
  name: string;
  /** What is shown of a name that is too long. */
  shortName?: string;
  href: string;
  icon?: IconName;
  detail?: ComponentChildren;
  hint?: string | null;
  tone?: Tone;
  current?: boolean;
  /** Set on the nodes that a search does not match. */
  faded?: boolean;
}

export interface Edge {
  from: string;
  to: string;
  /** Set, if only to nothing, where a label may come later: keeping its room stops the graph from jumping. */
  label?: string;
  dashed?: boolean;
  strong?: boolean;
}

const HEIGHT = 48;
function widthOf({ name, shortName = name, kind }: Node) {
  const [least, most] = kind === "dag" || kind === "dataset" ? [150, 460] : [kind === "group" ? 150 : 132, 250];
  return Math.min(most, Math.max(least, 54 + shortName.length * 7.5));
}
const styleOf = ({ x, y, width, height }: Box) => ({
  left: `${x}px`,
  top: `${y}px`,
  width: `${width}px`,
  height: `${height}px`,
});

interface NodeProps {
  node: Node;
  box: Box;
  faded?: boolean;
  /** Gets the node's id while the pointer or the keyboard is on it. */
  point: (id?: string) => void;
}

function NodeBox({ node, box, faded, point }: NodeProps) {
  const { id, kind, name, shortName = name, href, icon, detail, hint, tone, current } = node;
  if (kind === "frame") {
    return (
      <div class="group-frame" style={styleOf(box)}>
        <a href={href} aria-label={`Collapse ${name}`}>
          <Icon name="minus" />
          {name}
        </a>
      </div>
    );
  }
  const title = hint ? `${name}\n${hint}` : name;
  return (
    <a
      class={`node ${kind} ${tone ?? ""} ${faded ? "faded" : ""}`}
      style={styleOf(box)}
      href={href}
      title={title}
      aria-current={current}
      onPointerEnter={() => point(id)}
      onPointerLeave={() => point()}
      onFocus={() => point(id)}
      onBlur={() => point()}
    >
      <strong>
        {icon && <Icon name={icon} />}
        <span class="clip">{shortName}</span>
      </strong>
      <small>{detail}</small>
    </a>
  );
}

interface Props {
  nodes: Node[];
  edges: Edge[];
  /** Whether pointing at a node fades all that is neither upstream nor downstream of it. */
  traces?: boolean;
  /** The search that has faded some nodes. The view moves to one that it matches. */
  search?: string;
}

export function Diagram({ nodes, edges, traces, search }: Props) {
  const [pointed, point] = useState<string>();
  const traced = traces && nodes.some(({ id }) => id === pointed) ? pointed : undefined;
  const sides = (["upstream", "downstream"] as const).map(
    (side) => new Set(traced ? [traced, ...reach(edges, traced, side).keys()] : []),
  );
  const isOffPath = (...ids: string[]) => !sides.some((side) => ids.every((id) => side.has(id)));
  const shape = {
    nodes: nodes.map((node) => {
      const size = node.kind === "frame" ? {} : { width: widthOf(node), height: HEIGHT };
      return { id: node.id, parent: node.parent, ...size };
    }),
    edges: edges.map(({ from, to, label }) => ({ from, to, labelled: label !== undefined })),
  };
  // Laying out is slow, and a change of state moves nothing.
  const { width, height, boxes, routes } = useMemo(() => place(shape), [JSON.stringify(shape)]);
  // Tab follows the flow, from left to right.
  const placed = nodes.map((node, at) => ({ node, box: boxes[at] as Box }));
  placed.sort((a, b) => a.box.x + a.box.width / 2 - (b.box.x + b.box.width / 2) || a.box.y - b.box.y);
  // A large graph opens where there is something to see.
  const match = search ? placed.find(({ node }) => !node.faded) : undefined;
  const wanted = match ?? placed.find(({ node }) => node.current);
  const start = wanted ?? placed.find(({ node }) => node.tone === "bad" || node.tone === "warn") ?? placed[0];
  return (
    <Viewport width={width} height={height} focus={start?.box} others={wanted ? [] : boxes} search={match && search}>
      <svg class="edges" width={width} height={height} aria-hidden="true">
        <marker
          id="arrow"
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="7"
          markerHeight="7"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0 8 4 0 8z" />
        </marker>
        {edges.map(({ from, to, dashed, strong }, at) => (
          <path
            key={at}
            class={`${dashed ? "dashed" : ""} ${strong ? "strong" : ""} ${traced ? (isOffPath(from, to) ? "faded" : "traced") : ""}`}
            d={routes[at]?.path}
            marker-end="url(#arrow)"
          />
        ))}
      </svg>
      {placed.map(({ node, box }) => (
        <NodeBox
          key={node.id}
          node={node}
          box={box}
          faded={traced ? isOffPath(node.id) : node.faded}
          point={traces ? point : () => {}}
        />
      ))}
      {edges.map(({ label, strong }, at) => {
        const style = { left: `${routes[at]?.label.x}px`, top: `${routes[at]?.label.y}px` };
        return (
          label && (
            <span key={at} class={strong ? "edge-label strong" : "edge-label"} style={style}>
              {label}
            </span>
          )
        );
      })}
    </Viewport>
  );
}
