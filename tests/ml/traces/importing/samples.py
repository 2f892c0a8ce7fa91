"""Invented records, and the same ones in each kind of file that the importer reads."""

import gzip
import io
import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import openpyxl
import pandas as pd

# In San Francisco, where a longitude cannot pass for a latitude.
TABLE = pd.DataFrame(
    {
        "user_id": ["007", "007", "7", "7"],
        "timestamp": pd.to_datetime(
            ["2023-05-13 20:21Z", "2023-05-14 02:00Z", "2023-05-13 20:22Z", "2023-05-14 09:30Z"]
        ),
        "latitude": [37.77493, 37.78001, 37.76002, 37.79503],
        "longitude": [-122.41942, -122.40001, -122.43502, -122.39353],
    }
)
TEXT = TABLE.assign(timestamp=TABLE.timestamp.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
LOCAL = TABLE.assign(timestamp=TABLE.timestamp.dt.tz_convert("America/Los_Angeles").dt.tz_localize(None))
PEOPLE = dict(list(TABLE.groupby("user_id")))
TOKYO, DENVER = "35.68,139.76", "39.74,-104.99"
DAY, NIGHT = range(7, 22), [22, 23, 0, 1, 2, 3, 4]  # hours


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def csv(table=TEXT):
    return table.to_csv(index=False).encode()


def workbook(sheets, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        change(sheet)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def sheet_rows(table=LOCAL):
    return [list(table), *table.to_numpy().tolist()]


def points(crs=4326):
    shapes = geopandas.points_from_xy(TABLE.longitude, TABLE.latitude, crs=4326)
    return geopandas.GeoDataFrame(TEXT[["user_id", "timestamp"]], geometry=shapes).to_crs(crs)


def written_files(name, write):
    """The files that ``write`` makes, by name."""
    with TemporaryDirectory() as folder:
        write(Path(folder) / name)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def geopackage(crs=4326):
    return written_files("a.gpkg", points(crs).to_file)["a.gpkg"]


def gpx(table, before=""):
    fixes = "".join(
        f'<trkpt lat="{row.latitude}" lon="{row.longitude}"><ele>3</ele><time>{row.timestamp:%FT%TZ}</time></trkpt>\n'
        for row in table.itertuples()
    )
    head = '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
    return f"{head}{before}<trk><trkseg>\n{fixes}</trkseg></trk></gpx>".encode()


def geolife(table):
    title = "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n0,2,255,My Track,0,0,2,8421376\n0\n"
    rows = (f"{row.latitude},{row.longitude},0,49,45059.85,{row.timestamp:%F,%T}\r\n" for row in table.itertuples())
    return title + "".join(rows)


def cab(table):
    return "".join(
        f"{row.latitude} {row.longitude} 0 {row.timestamp.timestamp():.0f}\n" for row in table[::-1].itertuples()
    )


def nested_lines():
    objects = (
        {"uid": row.user_id, "time": row.timestamp, "location": {"lat": row.latitude, "long": row.longitude}}
        for row in TEXT.itertuples()
    )
    return "\n".join(map(json.dumps, objects)).encode()


def padded_ids(sheet):
    for (cell,) in sheet.iter_rows(2, 3, 1, 1):
        cell.value, cell.number_format = 7, "000"


def by_day():
    days = TABLE.groupby(TABLE.timestamp.dt.date)
    return {f"date={day}/part-0.parquet": rows.to_parquet(index=False) for day, rows in days} | {"_SUCCESS": b""}


FILES = {
    "gzip": lambda: gzip.compress(csv()),
    "a zip of one file": lambda: zipped({"a.csv": csv(), "__MACOSX/._a.csv": b"\0\5"}),
    "gzip in a zip": lambda: zipped({"a.csv.gz": gzip.compress(csv(TEXT[:1])), "b.csv": csv(TEXT[1:])}),
    "columns in two orders": lambda: zipped({"a.csv": csv(TEXT[:2]), "b.csv": csv(TEXT[2:].iloc[:, ::-1])}),
    "CSV beside Parquet": lambda: zipped({"a.csv": csv(TEXT[:2]), "b.parquet": TABLE[2:].to_parquet(index=False)}),
    "Parquet by day": lambda: zipped(by_day()),
    "Parquet by person": lambda: zipped(
        {f"user_id={id}/part-0.parquet": rows.iloc[:, 1:].to_parquet(index=False) for id, rows in PEOPLE.items()}
    ),
    "xlsx": lambda: workbook({"Notes": [["From the vendor"]], "Fixes": [["May"], [], *sheet_rows()]}),
    "xlsx whose ids only show their zeros": lambda: workbook({"Fixes": sheet_rows()}, padded_ids),
    "JSON Lines": lambda: TEXT.to_json(orient="records", lines=True).encode(),
    "nested JSON Lines": nested_lines,
    "a JSON list": lambda: TEXT.to_json(orient="records", indent=1).encode(),
    "GeoJSON": lambda: points().to_json().encode(),
    "projected GeoJSON": lambda: written_files("a.geojson", points(32610).to_file)["a.geojson"],
    "GeoJSON lines": lambda: "\n".join(map(json.dumps, json.loads(points().to_json())["features"])).encode(),
    "GeoPackage": geopackage,
    "GeoPackage in feet": lambda: geopackage(2227),
    "GeoParquet": lambda: written_files("a", points(3857).to_parquet)["a"],
    "GeoArrow": lambda: written_files("a", lambda path: points().to_parquet(path, geometry_encoding="geoarrow"))["a"],
    "shapefile": lambda: zipped(written_files("a.shp", points(32610).to_file)),
    "GPX for each person": lambda: zipped({f"{id}.gpx": gpx(rows) for id, rows in PEOPLE.items()}),
    "GeoLife": lambda: zipped({f"Data/{id}/Trajectory/20230513.plt": geolife(rows) for id, rows in PEOPLE.items()}),
    "cabs": lambda: zipped({f"cabs/new_{id}.txt": cab(rows) for id, rows in PEOPLE.items()}),
}


def hourly_visits(hours, zone, place=TOKYO, start="2023-05-08", days=5, extra=("", ""), people="abc"):
    """CSV lines with a record in each of these hours of Tokyo's day, written on the clock of ``zone``."""
    times = pd.date_range(start, periods=24 * days, freq="h", tz="Asia/Tokyo")
    times = times[times.hour.isin(hours)].tz_convert(zone)
    rows = [f"{person},{time:%F %T},{place}{extra[1]}" for person in people for time in times]
    return [f"user,timestamp,lat,lon{extra[0]}", *rows]


def two_time_columns(name, others, times=("2023-05-13 18:21:07", "2023-05-14 03:40:30"), own="timestamp"):
    """CSV lines from Denver (UTC-6), with a second time column of this name."""
    return [f"user,{own},{name},lat,lon", *(f"a,{a},{b},{DENVER}" for a, b in zip(times, others, strict=True))]
