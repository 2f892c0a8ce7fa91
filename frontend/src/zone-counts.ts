// People by zone and step, as apps/forecasting/views/forecast.py sends them. A row that is left out counts nobody.
const COUNTS = ["expected", "expectedSeen", "observed", "dayBefore", "reporting"] as const;
const COLUMNS = ["step", "zone", ...COUNTS] as const;

export type Count = (typeof COUNTS)[number];

export class ZoneCounts {
  #cells: Float32Array;
  #rows: number;

  constructor(
    buffer: ArrayBuffer,
    private zones: number,
    private steps: number,
    hasReporting: boolean,
  ) {
    this.#cells = new Float32Array(buffer);
    this.#rows = this.#cells.length / (COLUMNS.length - Number(!hasReporting));
  }

  /** The count that this share of all those from `least` up stay within. */
  quantile(share: number, least: number): number {
    const sorted = this.#cells
      .subarray(COLUMNS.indexOf(COUNTS[0]) * this.#rows)
      .filter((people) => people >= least)
      .sort();
    return sorted[Math.ceil(share * (sorted.length - 1))] ?? least;
  }

  atStep(count: Count, step: number): Float32Array {
    return this.#slice(count, "step", step, "zone", this.zones);
  }

  inZone(count: Count, zone: number): Float32Array {
    return this.#slice(count, "zone", zone, "step", this.steps);
  }

  /** The zones in which most people are expected over all steps, the busiest first. */
  busiest(most: number): number[] {
    const [totals, expected] = [new Float64Array(this.zones), this.#column("expected")];
    this.#column("zone").forEach((zone, row) => (totals[zone] = (totals[zone] ?? 0) + (expected[row] ?? 0)));
    return [...totals.keys()].sort((one, other) => (totals[other] ?? 0) - (totals[one] ?? 0)).slice(0, most);
  }

  #column(name: (typeof COLUMNS)[number]): Float32Array {
    const first = COLUMNS.indexOf(name) * this.#rows;
    return this.#cells.subarray(first, first + this.#rows);
  }

  #slice(count: Count, fixed: "step" | "zone", at: number, along: "step" | "zone", length: number): Float32Array {
    const [keys, places, people] = [this.#column(fixed), this.#column(along), this.#column(count)];
    const values = new Float32Array(length);
    for (let row = keys.indexOf(at); row >= 0; row = keys.indexOf(at, row + 1)) {
      values[places[row] ?? 0] = people[row] ?? 0;
    }
    return values;
  }
}
