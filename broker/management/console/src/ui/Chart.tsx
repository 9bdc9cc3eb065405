import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clockTime, shortCount } from "../format";
import { useStore } from "../state/store";
import { theme } from "../state/theme";
import { Card } from "./layout";

const HEIGHT = 210;
const MIN_SPAN_MS = 60_000;

export interface Series {
  label: string;
  /** The name of a colour in the style sheet. */
  color: string;
  /** For a line that often lies on another. */
  dashed?: boolean;
  /** Milliseconds since the epoch, and the value then. */
  points: Map<number, number>;
  latest: number | undefined;
}

interface ChartProps {
  title: string;
  series: Series[];
  note?: string;
  format: (value: number | undefined) => string;
}

type Look = Pick<Series, "label" | "color" | "dashed">;

function plotOptions(looks: Look[], onHover: (time?: number) => void): uPlot.Options {
  const style = getComputedStyle(document.documentElement);
  const color = (name: string): string => style.getPropertyValue(`--${name}`);
  const axis = { stroke: color("muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const timeLabel = (time: number, step: number): string => clockTime(time).slice(0, step < 60_000 ? 8 : 5);
  const timeRange = (first: number, last: number): [number, number] => [first, Math.max(last, first + MIN_SPAN_MS)];
  return {
    width: 0,
    height: HEIGHT,
    ms: 1,
    padding: [12, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { range: (plot) => timeRange(plot.data[0][0] ?? Date.now(), plot.data[0][plot.data[0].length - 1] ?? 0) },
      y: { range: (_, __, largest) => [0, Math.max(4, largest * 1.15)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_plot, times, _axis, _space, step) => times.map((time) => timeLabel(time, step)),
      },
      { ...axis, size: 52, grid: { stroke: color("line"), width: 1 }, values: (_, values) => values.map(shortCount) },
    ],
    series: [
      {},
      ...looks.map((look, position) => ({
        stroke: color(look.color),
        fill: position === 0 ? `${color(look.color)}1f` : undefined,
        width: 1.75,
        dash: look.dashed ? [5, 7] : undefined,
        points: { show: (plot: uPlot) => plot.data[0].length === 1, fill: color(look.color) },
      })),
    ],
    hooks: { setCursor: [(plot) => onHover(plot.data[0][plot.cursor.idx ?? -1])] },
  };
}

export function Chart({ title, series, note, format }: ChartProps): VNode {
  const holder = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [hovered, setHovered] = useState<number>();
  const [looks] = useState<Look[]>(series);
  const shownTheme = useStore(theme);
  const times = [...new Set(series.flatMap(({ points }) => [...points.keys()]))].sort((a, b) => a - b);

  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    const made = new uPlot(plotOptions(looks, setHovered), undefined, element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    setPlot(made);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [looks, shownTheme]);

  useEffect(() => {
    plot?.setData([times, ...series.map(({ points }) => times.map((time) => points.get(time) ?? null))]);
    // eslint-disable-next-line react-hooks/exhaustive-deps -- The times follow from the series.
  }, [plot, series]);

  return (
    <Card title={title} actions={<span class="muted">{hovered === undefined ? note : clockTime(hovered)}</span>}>
      <ul class="legend">
        {series.map(({ label, color, points, latest }) => (
          <li key={label} style={{ "--swatch": `var(--${color})` }}>
            {label} <strong>{format(hovered === undefined ? latest : points.get(hovered))}</strong>
          </li>
        ))}
      </ul>
      <div class="plot" ref={holder} role="img" aria-label={`${title}: a chart of ${times.length} samples`} />
    </Card>
  );
}
