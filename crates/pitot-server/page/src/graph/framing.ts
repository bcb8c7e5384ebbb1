import type { Box, Point } from "./place";

type Size = Pick<Box, "width" | "height">;

const MARGIN = 24;

/** The middle of the view that holds `focus` and the most of `others`. With nothing to gain, `focus` is in the middle. */
export function middleOfView(focus: Box, others: Box[], view: Size, whole: Size): Point {
  function choices(axis: "x" | "y", side: keyof Size) {
    const half = view[side] / 2;
    const slack = Math.max(0, half - focus[side] / 2 - MARGIN);
    const middles = [0, slack, -slack].map((shift) => focus[axis] + focus[side] / 2 + shift);
    return middles.map((middle) => Math.max(half, Math.min(whole[side] - half, middle)));
  }
  const held = ({ x, y }: Point) =>
    others.filter(
      (box) =>
        Math.abs(box.x + box.width / 2 - x) < view.width / 2 && Math.abs(box.y + box.height / 2 - y) < view.height / 2,
    ).length;
  const middles = choices("x", "width").flatMap((x) => choices("y", "height").map((y) => ({ x, y })));
  return middles.reduce((best, middle) => (held(middle) > held(best) ? middle : best));
}
