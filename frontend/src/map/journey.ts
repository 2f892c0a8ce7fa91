// One person's records with a time slider, as apps/dashboard/track_panel.py describes them.
import type { Feature, FeatureCollection, Geometry, Position } from "geojson";
import type { GeoJSONSource, Map as MapLibre } from "maplibre-gl";
import { element } from "../dom";
import { unwrap } from "./backdrop";
import type { Palette } from "./palette";

export interface Records {
  positions: [number, number][];
  seconds: number[]; // since 1970
  offsets: number[];
  venues: string[];
  silence: number; // no line is drawn across a longer one
}

const TRAILS = { "Last hour": 3600, "Last day": 86_400, "Last week": 604_800, "All so far": Infinity };
const STEP_MILLISECONDS = 120;
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", dateStyle: "medium", timeStyle: "medium" });

/** The slider steps from record to record, so a long silence takes no room. The address keeps its place, as `at`. */
export class Journey {
  controls = element("div", "map-slider");
  #slider = Object.assign(element("input", "w-100"), { type: "range", ariaLabel: "Time" });
  #trail = Object.assign(element("select", "form-select form-select-sm w-auto"), { ariaLabel: "Trail" });
  #play = element("button", "btn btn-sm", "Play");
  #now = element("output", "text-truncate me-auto");
  #timer?: number;

  constructor(
    private map: MapLibre,
    private records: Records,
  ) {
    this.#slider.max = String(records.seconds.length - 1);
    this.#slider.value = new URLSearchParams(location.search).get("at") ?? this.#slider.max;
    this.#trail.append(...Object.entries(TRAILS).map(([title, seconds]) => new Option(title, String(seconds))));
    this.#trail.value = String(TRAILS["Last day"]);
    const row = element("div", "d-flex align-items-center gap-2", this.#play, this.#now, this.#trail);
    this.controls.append(row, this.#slider);
    this.controls.addEventListener("input", () => this.#draw());
    this.#slider.addEventListener("change", () => this.#remember());
    this.#play.addEventListener("click", () => (this.#timer ? this.#pause() : this.#start()));
    this.#draw();
  }

  addLayers(palette: Palette): void {
    this.map.addSource("visited", {
      type: "geojson",
      data: { type: "MultiPoint", coordinates: this.records.positions },
    });
    this.map.addSource("journey", { type: "geojson", data: this.#shown() });
    const dots = (id: string, source: string, colour: string, radius: number, opacity: number) => {
      const paint = { "circle-color": colour, "circle-radius": radius, "circle-opacity": opacity };
      this.map.addLayer({ id, type: "circle", source, paint });
    };
    dots("visited", "visited", palette.muted, this.records.seconds.length > 5000 ? 1.3 : 2.5, 0.5);
    const paint = { "line-color": palette.track, "line-width": 1.5, "line-opacity": 0.45 };
    this.map.addLayer({ id: "trail", type: "line", source: "journey", layout: { "line-join": "round" }, paint });
    dots("trail-records", "journey", palette.track, 2.5, 1);
    dots("now", "journey", palette.marked, 7, 1);
    this.map.setFilter("trail-records", ["==", ["get", "part"], "records"]);
    this.map.setFilter("now", ["==", ["get", "part"], "now"]);
  }

  remove(): void {
    clearInterval(this.#timer);
    this.controls.remove();
  }

  #start(): void {
    if (this.#slider.value === this.#slider.max) this.#slider.value = "0";
    this.#play.textContent = "Pause";
    this.#timer = setInterval(() => {
      this.#slider.stepUp();
      this.#draw();
      if (this.#slider.value === this.#slider.max) this.#pause();
    }, STEP_MILLISECONDS);
  }

  #pause(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#play.textContent = "Play";
    this.#remember();
  }

  #remember(): void {
    const url = new URL(location.href);
    url.searchParams.set("at", this.#slider.value);
    history.replaceState(history.state, "", url);
  }

  #draw(): void {
    const { seconds, offsets, venues } = this.records;
    const at = this.#slider.valueAsNumber;
    const time = CLOCK.format(((seconds[at] ?? 0) + (offsets[at] ?? 0)) * 1000);
    this.#slider.ariaValueText = this.#now.textContent = `${time} local time${venues[at] ? `, at ${venues[at]}` : ""}`;
    void this.map.getSource<GeoJSONSource>("journey")?.setData(this.#shown());
  }

  #shown(): FeatureCollection {
    const { seconds, positions, silence } = this.records;
    const at = this.#slider.valueAsNumber;
    const since = (seconds[at] ?? 0) - Number(this.#trail.value);
    const pieces: Position[][] = [];
    let previous = -Infinity;
    seconds.slice(0, at + 1).forEach((second, index) => {
      if (second < since) return;
      if (second - previous > silence) pieces.push([]);
      pieces.at(-1)?.push([...(positions[index] ?? [])]);
      previous = second;
    });
    pieces.forEach(unwrap);
    const feature = (part: string, geometry: Geometry): Feature => ({
      type: "Feature",
      properties: { part },
      geometry,
    });
    const features = [
      feature("line", { type: "MultiLineString", coordinates: pieces.filter((piece) => piece.length > 1) }),
      feature("records", { type: "MultiPoint", coordinates: pieces.flat() }),
      feature("now", { type: "Point", coordinates: positions[at] ?? [0, 0] }),
    ];
    return { type: "FeatureCollection", features };
  }
}
