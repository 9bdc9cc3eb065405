import type { VNode } from "preact";

const STROKES = {
  overview: "M3 12h4l3-7 4 14 3-7h4",
  health: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM9 12l2 2 4-4",
  queue: "M3 7h18v10H3zM9 7v10M15 7v10",
  exchange: "M12 3l9 9-9 9-9-9zM9 12h6",
  binding: "M8 12h8M8 12a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M21 12a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0",
  route: "M3 12h6c3 0 3-6 6-6h6M9 12c3 0 3 6 6 6h6M18 3l3 3-3 3M18 15l3 3-3 3",
  link: "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4",
  connection: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  consumer: "M12 3v11M8 10l4 4 4-4M4 15v5h16v-5",
  user: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M4 21c1-4 4-6 8-6s7 2 8 6",
  permission: "M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4",
  vhost: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  policy: "M4 7h16M4 17h16M9 4v6M15 14v6",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15 15l5 5",
  good: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M8 12l3 3 5-6",
  warning: "M12 4l10 16H2zM12 10v4M12 17v.1",
  bad: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7v6M12 16.5v.1",
  neutral: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 11v6M12 7.5v.1",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  menu: "M4 6h16M4 12h16M4 18h16",
  close: "M6 6l12 12M18 6L6 18",
  add: "M12 5v14M5 12h14",
  expand: "M9 6l6 6-6 6",
};

export type IconName = keyof typeof STROKES;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={STROKES[name]} />
    </svg>
  );
}
