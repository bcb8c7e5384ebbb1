const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";

const PATHS = {
  overview: "M3 12.5a6.25 6.25 0 1 1 10 0M8 9l2.8-3.2",
  lineage: "M1.5 6.25H5v3.5H1.5zM11 2h3.5v3.5H11zM11 10.5h3.5V14H11zM5 8h3M11 3.75H8v8.5h3",
  dag: "M2 2h5v5H2zM9 9h5v5H9zM4.5 7v2.5a2 2 0 0 0 2 2H9",
  run: "M4.5 2.75v10.5L13 8z",
  dataset: "M2.75 4c0-3 10.5-3 10.5 0s-10.5 3-10.5 0v8c0 3 10.5 3 10.5 0V4M2.75 8c0 3 10.5 3 10.5 0",
  event: "M9 1.5 3 9h4.5L7 14.5 13 7H8.5z",
  wait: "M4 2h8M4 14h8M5 2v2.5L11 11.5V14M11 2v2.5L5 11.5V14",
  watcher: "M1.5 8c3-6 10-6 13 0-3 6-10 6-13 0M8 6.25a1.75 1.75 0 1 0 0 3.5 1.75 1.75 0 0 0 0-3.5",
  backfill: "M2.5 8a5.5 5.5 0 1 0 1.7-4L2.5 5.7M2.5 2.5v3.2h3.2M8 5.3V8l2 1.3",
  letter: "M2 3.5h12v9H2zM2 4l6 5 6-5",
  pool: "M8 2 2 5l6 3 6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  variable: "M6 2.5C2.5 2.5 6 8 2.5 8 6 8 2.5 13.5 6 13.5M10 2.5c3.5 0 0 5.5 3.5 5.5-3.5 0 0 5.5-3.5 5.5",
  connection: "M6 1.5v3M10 1.5v3M4 4.5h8V7a4 4 0 0 1-8 0zM8 11v3.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5 14 14",
  theme: `${RING}v12.5M8 5l4-1.5M8 8.5l5.8-2.3M8 12l6-2.5`,
  out: "M6 2.5H2.5v11H6M6.5 8H14M11 5l3 3-3 3",
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  clock: `${RING}M8 4.75V8l2.2 1.4`,
  pause: "M5.5 3.5v9M10.5 3.5v9",
  dots: "M3.5 8h.5M7.75 8h.5M12 8h.5",
  skip: "M3.5 4l4 4-4 4M8.5 4l4 4-4 4",
  blocked: `${RING}M3.7 12.3l8.6-8.6`,
  retry: "M13 8a5 5 0 1 1-1.6-3.7L13 5.8M13 2.5v3.3H9.7",
  ring: "M8 4.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7",
  minus: "M3.5 8h9",
  plus: "M3.5 8h9M8 3.5v9",
  arrow: "M2.5 8h11M10 4.5 13.5 8 10 11.5",
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
