"""What the names of a file's columns suggest that it holds. `columns.py` makes the final choice."""

import re
from collections.abc import Iterable

from ml.traces.importing.file_settings import FileSettings
from ml.traces.importing.parameters import NO_COLUMN

# Each role's usual names, best first. Names in one string are equally good, so a file with two of them is asked about.
USUAL_NAMES = {
    "person": [
        "person personid user userid uid individual individualid participant participantid individuallocalidentifier",
        "deviceid caid maid adid advertiserid advertisingid cuebiqid subscriberid agentid cabid taxiid vehicleid",
        "username",
    ],
    "time": [
        "utctimestamp timestamputc utctime timeutc utcdatetime datetimeutc gmttime timegmt",
        "timestamp datetime instant trackedat checkintime recordedat eventtime eventtimestamp locationat",
        "unixtime unixtimestamp epoch epochtime epochms timestampms timems ts tst",
        "time localtime timelocal localtimestamp timestamplocal localdatetime datetimelocal",
        "createdat timeofday",
    ],
    "date": ["date utcdate dateutc gmtdate dategmt localdate datelocal checkindate"],
    "longitude": ["longitude lon lng long locationlong gpslongitude longitudee7 lnge7 longitudee6", "x easting"],
    "latitude": ["latitude lat locationlat gpslatitude latitudee7 late7 latitudee6", "y northing"],
    "point": ["geometry geom wkt thegeom"],
    "venue": ["venueid locationid placeid poiid spotid locid", "venue poi place", "venuename placename poiname"],
    "category": [
        "category venuecategory categoryname venuecategoryname poicategory placecategory",
        "categoryid venuecategoryid",
    ],
    "accuracy": ["accuracy horizontalaccuracy accuracym accuracymeters accuracymetres"],
    "trajectory": ["trajectory trajectoryid trajid tid", "tripid trackid"],
    "split": ["split"],
    "offset": ["utcoffset utcoffsetseconds timezoneoffset tzoffset gmtoffset"],
}
ROLES = list(USUAL_NAMES)
USUAL_ROLE = {name: role for role, ranks in USUAL_NAMES.items() for rank in ranks for name in rank.split()}
NAMES_UTC = r"(?<![a-z])(utc|gmt)|(utc|gmt)(?![a-z])"
NAMES_AN_OFFSET = r"(utc|gmt) ?[+-] ?0?[1-9]"
TIME_OF_STORING = "createdat"
# Of a nested key, the parts that say nothing of its meaning: 'data.ts' is 'ts', and MongoDB's 'user.$oid' is 'user'.
WRAPPERS = re.compile(r"(?i)^((data|payload|properties|attributes|location|position|coords|gps)\.)+|(\.\$\w+)+$")


def plain(name: str) -> str:
    """Without case, punctuation or a remark in brackets: 'Latitude (deg)' is 'latitude'."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", name.casefold())


def position_of(plain_name: str, names: list[str]) -> int | None:
    return next((position for position, name in enumerate(names) if plain(name) == plain_name), None)


def usual_name(name: str) -> str:
    return plain(name) if plain(name) in USUAL_ROLE else plain(WRAPPERS.sub("", name))


def usual_role(name: str) -> str | None:
    return USUAL_ROLE.get(usual_name(name))


def named_clock(name: str) -> str | None:
    """The clock that the name of a time column says it shows."""
    name = name.casefold()
    if re.search(NAMES_UTC, name) and not re.search(NAMES_AN_OFFSET, name):
        return "utc"
    return "local" if "local" in name else None


class Roles:
    """The roles of names: those that an import's settings give, then the usual ones."""

    def __init__(self, settings: FileSettings | None = None) -> None:
        choices = {role: getattr(settings, f"{role}_column", None) or "" for role in ROLES}
        chosen = {plain(name): role for role, name in choices.items() if name != NO_COLUMN and not name.isdecimal()}
        self._known = USUAL_ROLE | {name: role for name, role in chosen.items() if name}

    def of(self, name: str) -> str | None:
        return self._known.get(plain(name)) or usual_role(name)

    def among(self, names: Iterable[str]) -> set[str]:
        return {role for name in names if (role := self.of(name))}

    def count_known(self, names: Iterable[str]) -> int:
        return len({plain(name) for name in names if self.of(name)})

    def suggest_records(self, names: Iterable[str]) -> bool:
        roles = self.among(names)
        return bool(roles & {"time", "date"} and roles & {"longitude", "latitude", "point"})
