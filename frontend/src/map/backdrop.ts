// The offline backdrop: Natural Earth's countries, which ship with the product, so that no third party sees a request.
import type { FeatureCollection, MultiPolygon, Polygon, Position } from "geojson";
import type { StyleSpecification } from "maplibre-gl";
import { feature } from "topojson-client";
import type { Palette } from "./palette";

const EMPTY: FeatureCollection = { type: "FeatureCollection", features: [] };

export function offlineStyle(palette: Palette): StyleSpecification {
  return {
    version: 8,
    sources: { countries: { type: "geojson", data: EMPTY, maxzoom: 10, attribution: "Natural Earth" } },
    layers: [
      { id: "water", type: "background", paint: { "background-color": palette.water } },
      { id: "land", type: "fill", source: "countries", paint: { "fill-color": palette.land } },
      {
        id: "borders",
        type: "line",
        source: "countries",
        // The lines are good to about a kilometre, so they fade where that would show.
        paint: { "line-color": palette.outline, "line-opacity": ["interpolate", ["linear"], ["zoom"], 6, 0.7, 11, 0] },
      },
    ],
  };
}

let loading: Promise<FeatureCollection> | undefined;

export function countries(): Promise<FeatureCollection> {
  return (loading ??= load());
}

async function load(): Promise<FeatureCollection> {
  const topology = await (await fetch(new URL("countries.json", import.meta.url))).json();
  const all = feature(topology, topology.objects.countries) as unknown as FeatureCollection<Polygon | MultiPolygon>;
  for (const { geometry } of all.features) {
    const polygons = geometry.type === "Polygon" ? [geometry.coordinates] : geometry.coordinates;
    for (const ring of polygons.flat()) flatten(ring);
  }
  return all;
}

/** Shift longitudes by whole turns, so that no step crosses the antimeridian the long way round. */
export function unwrap(positions: Position[]): void {
  let previous = positions[0]?.[0] ?? 0;
  for (const position of positions as [number, number][]) {
    previous = position[0] -= 360 * Math.round((position[0] - previous) / 360);
  }
}

/** The rings are drawn for a sphere. One that circles a pole is closed along the map's edge. */
function flatten(ring: Position[]): void {
  unwrap(ring);
  const [start, end] = [ring[0], ring.at(-1)] as [[number, number], [number, number]];
  const pole = Math.sign(start[1]) * 90;
  if (Math.abs(start[0] - end[0]) > 180) ring.push([end[0], pole], [start[0], pole], start);
}
