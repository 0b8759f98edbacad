/** What "Measure this machine" and its worker say. `kestrel/course/page/measuring/run.py` answers. */

export interface Axis {
  label: string;
  log: boolean;
  /** Its ticks are sizes, such as "4 KiB". */
  bytes?: boolean;
}

/** For each point, its value on each line. A bar is a point with one value. */
export type Values = number[][];

/** One of the book's charts, as `tools/book/measuring.py` writes it into the page. */
export interface Job {
  day: number;
  /** Each point's x, or each bar's name. */
  xs: (number | string)[];
  /** The bars' names as they are shown. */
  names: string[];
  book: Values;
  /** How many of the points a browser measures, from the first on. */
  count: number;
  /** The lines' names. A lone line has an empty one. */
  lines: string[];
  /** Null if the chart has bars. */
  xAxis: Axis | null;
  valueAxis: Axis;
}

export type FromWorker =
  | { kind: "loading"; bytes: number }
  | { kind: "downloaded" }
  | { kind: "ready" }
  | { kind: "point"; values: number[] }
  | { kind: "done"; finding: string }
  | { kind: "no memory" }
  | { kind: "failed"; why: string };
