// The table of a trajectory's points, which is also how a keyboard reveals them.
import type { Position } from "geojson";
import { element } from "../dom";
import { formatNumber } from "../map/legend";

/** From apps/entropy/results.py. The lists have an entry for each point, and `counts` one for each step. */
export interface Route {
  states: number[];
  places: Position[];
  shown: boolean[];
  levels: number[];
  minutes: number[];
  counts: [seen: number, leaving: number][];
  attacker: string;
  threshold: number;
}

/** Fills the table's body, and gives each point's checkbox. */
export function listPoints(body: HTMLElement, route: Route, name: (zone: number) => string): HTMLInputElement[] {
  return route.states.map((zone, point) => {
    const box = Object.assign(element("input", "form-check-input m-0"), { type: "checkbox", value: `${point}` });
    box.ariaLabel = `Reveal point ${point}`;
    const level = route.levels[point];
    const figures = [
      formatNumber(route.minutes[point] ?? 0),
      route.counts[point]?.map(formatNumber).join(" of ") ?? "",
      level ? level.toFixed(2) : "",
    ];
    const label = element("label", "d-flex align-items-center gap-2", box, `${point}`);
    label.title = name(zone);
    const row = element("tr", "", element("td", "", label), ...figures.map((text) => element("td", "number", text)));
    row.dataset.zone = `${zone}`;
    body.append(row);
    return box;
  });
}

/** Bit i of the hexadecimal number is point i. */
export function packed(revealed: boolean[]): string {
  return BigInt(`0b${revealed.map(Number).reverse().join("")}`).toString(16);
}

export function unpacked(text: string | null, points: number): boolean[] | undefined {
  if (!text || !/^[0-9a-f]+$/.test(text)) return undefined;
  const bits = BigInt(`0x${text}`).toString(2);
  return Array.from({ length: points }, (_, point) => bits.at(-1 - point) === "1");
}
