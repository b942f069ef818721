"""Parses and prints the times, delays and time zones of `queue add`."""

import os
import re
import time
from datetime import datetime, timedelta
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.runs.schedules import find_zone

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,6}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
_MAX_DELAY = 3650 * 86_400


def local_zone() -> str:
    """The name of this machine's time zone. An offset would be wrong for half of the year."""
    named = os.environ.get("TZ", "").removeprefix(":") or str(Path("/etc/localtime").resolve())
    name = re.sub(r".*/zoneinfo[^/]*/", "", named)
    try:
        return find_zone(name).key
    except UsageError:
        if time.timezone == 0 and not time.daylight:
            return "UTC"
        raise UsageError("This machine's time zone has no name. Give one: --timezone Europe/Paris") from None


def parse_delay(text: str) -> float:
    parts = re.findall(_PART, text.lower()) if re.fullmatch(f"(?:{_PART})+", text.lower().strip()) else []
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in parts)
    if not parts or seconds > _MAX_DELAY:
        raise UsageError(f"{text!r} is not a duration of up to ten years. Write it as 45m, 2h or 1d12h.")
    return seconds


def parse_time(text: str, zone: str | None, now: float) -> float:
    """A time of day means the next one. Without a zone, it is this machine's."""
    place = find_zone(zone) if zone else None
    try:
        if clock := re.fullmatch(r"(\d{1,2}):(\d\d)", text.strip()):
            today = datetime.fromtimestamp(now, place)
            moment = today.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
            moment += timedelta(days=moment.timestamp() <= now)
        else:
            moment = datetime.fromisoformat(text.strip())
        at = (moment if moment.tzinfo else moment.replace(tzinfo=place)).timestamp()
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{text!r} is not a time. Write it as 03:00 or 2030-01-31T03:00.") from error
    if at <= now:
        raise UsageError(f"{text} has passed. Give a later time, or leave out --at to run now.")
    if at > now + _MAX_DELAY:
        raise UsageError(f"{text} is more than ten years away. Check the year.")
    return at


def show_time(at: float, zone: str | None = None) -> str:
    return (
        datetime.fromtimestamp(at).astimezone(find_zone(zone) if zone else None).strftime("%Y-%m-%d %H:%M %Z")
    )
