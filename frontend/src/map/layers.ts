// The data layers that apps/catalog/maps.py describes.
import type { ExpressionSpecification, Map as MapLibre } from "maplibre-gl";
import type { Palette } from "./palette";

export interface Layers {
  bounds: [number, number, number, number];
  zones: { tiles: string; shading: { attribute: string; range: [number, number] } | null } | null;
  density?: { tiles: string; peaks: number[]; cellBits: number; download: string };
  muted?: boolean; // the density is only the setting of something else
}

const ZONES_MAX_ZOOM = 14;

function ramp(palette: Palette, share: ExpressionSpecification): ExpressionSpecification {
  const stops = palette.ramp.flatMap((colour, index) => [index / (palette.ramp.length - 1), colour]);
  return ["interpolate-lab", ["linear"], share, ...stops] as ExpressionSpecification;
}

export function addZones(map: MapLibre, { zones }: Layers, palette: Palette): void {
  if (!zones) return;
  map.addSource("zones", { type: "vector", tiles: [location.origin + zones.tiles], maxzoom: ZONES_MAX_ZOOM });
  const source = { source: "zones", "source-layer": "zones" };
  if (zones.shading) {
    const {
      attribute,
      range: [least, greatest],
    } = zones.shading;
    const colour = ramp(palette, ["/", ["-", ["get", attribute], least], greatest - least || 1]);
    const known: ExpressionSpecification = ["has", attribute];
    map.addLayer({
      id: "zones",
      type: "fill",
      ...source,
      paint: { "fill-color": ["case", known, colour, "transparent"], "fill-opacity": 0.85 },
    });
  }
  map.addLayer({
    id: "zone-outlines",
    type: "line",
    ...source,
    paint: { "line-color": palette.outline, "line-width": 0.8 },
  });
}

/** The top of the colour scale, which is at least 2 so that its logarithm is not zero. */
export function scaleTop(peak: number): number {
  return Math.max(peak, 2);
}

export function addDensity(map: MapLibre, { density, muted }: Layers, palette: Palette): void {
  if (!density) return;
  const maxzoom = density.peaks.length - 1;
  map.addSource("density", { type: "vector", tiles: [location.origin + density.tiles], maxzoom });
  const byZoom = (style: (share: ExpressionSpecification) => unknown) => {
    const steps = density.peaks.flatMap((peak, zoom) => [
      zoom,
      style(["/", ["ln", ["get", "records"]], Math.log(scaleTop(peak))]),
    ]);
    return ["step", ["zoom"], ...steps.slice(1)] as ExpressionSpecification;
  };
  map.addLayer({
    id: "density",
    type: "circle",
    source: "density",
    "source-layer": "density",
    layout: { "circle-sort-key": ["get", "records"] },
    paint: {
      "circle-color": muted ? palette.muted : byZoom((share) => ramp(palette, share)),
      "circle-radius": byZoom((share) => ["+", 1.3, ["*", muted ? 1.5 : 2.8, share]]),
      "circle-opacity": muted ? 0.6 : 0.9,
    },
  });
}
