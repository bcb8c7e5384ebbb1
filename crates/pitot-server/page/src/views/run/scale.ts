interface Stretch {
  from: number;
  to: number;
}

/** A gap is cut out if it is longer than this, and than all the time in which something went on. */
const LONGEST_GAP_MS = 2000;
/** The part of the axis that one cut takes, and that all cuts may take together. */
const CUT_WIDTH = 0.05;
const ALL_CUTS_WIDTH = 0.3;

const lengthOf = (stretches: Stretch[]) => stretches.reduce((sum, { from, to }) => sum + to - from, 0);

/** Joins the stretches that are at most `gap` apart. */
function joined(stretches: Stretch[], gap: number) {
  const parts: Stretch[] = [];
  for (const { from, to } of stretches.toSorted((a, b) => a.from - b.from)) {
    const last = parts.at(-1);
    if (last && from - last.to <= gap) last.to = Math.max(last.to, to);
    else parts.push({ from, to });
  }
  return parts;
}

/**
 * An axis of time from which the long gaps between `busy` stretches are cut out. So a try keeps its width, however long
 * after the one before it ran.
 */
export function scaleOf(busy: Stretch[]) {
  const parts = joined(busy, Math.max(LONGEST_GAP_MS, lengthOf(joined(busy, 0))));
  const cutCount = parts.length - 1;
  const cutWidth = Math.min(CUT_WIDTH, ALL_CUTS_WIDTH / Math.max(1, cutCount));
  const widthPerMs = (1 - cutCount * cutWidth) / Math.max(1, lengthOf(parts));
  const cuts = parts.slice(1).map(({ from }, at) => ({ from: parts[at]?.to ?? from, to: from }));
  const passed = ({ from, to }: Stretch, time: number) => Math.min(to, Math.max(from, time)) - from;
  /** Where a time lies on the axis, from 0 to 1. */
  const place = (time: number) =>
    parts.reduce((sum, part) => sum + passed(part, time) * widthPerMs, 0) +
    cuts.reduce((sum, cut) => sum + (passed(cut, time) / (cut.to - cut.from)) * cutWidth, 0);
  return { parts, cuts, place };
}

const STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200].map((seconds) => seconds * 1000),
);
const DAY_MS = 86_400_000;

/** Round offsets for an axis of this length. */
export function ticks(length: number, most = 5) {
  const step = STEPS_MS.find((step) => length / step <= most) ?? Math.ceil(length / most / DAY_MS) * DAY_MS;
  return Array.from({ length: Math.ceil((0.92 * length) / step) }, (_, at) => at * step);
}
