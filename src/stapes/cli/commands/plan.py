"""`plan`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stapes.cli.common import options
from stapes.cli.common.output import say
from stapes.errors import SettingError
from stapes.util.units import DAY, MONTH, duration, parse_allowance, parse_bytes, parse_seconds, size

if TYPE_CHECKING:
    from stapes.edge.budget.plan import DataPlan, RadioPlan

_Report = tuple[dict[str, Any], dict[str, str], list[str]]
"""Figures for programs, lines for people, and the link's own options for `sense`."""


def plan(
    region: Annotated[
        str | None, typer.Option("--region", metavar="NAME", help="A LoRaWAN region, such as EU868 or US915.")
    ] = None,
    data_rate: Annotated[
        str | None,
        typer.Option("--dr", "--data-rate", metavar="RATE", help="Such as 5 or SF7. By default the slowest."),
    ] = None,
    fair_use: Annotated[
        bool, typer.Option(help="Keep to The Things Network's 30 s of airtime a day.")
    ] = True,
    dwell_time: Annotated[
        bool, typer.Option(help="Keep to the region's limit on a frame's airtime, which some networks lift.")
    ] = True,
    allowance: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Data a month, such as 5MB; or such as 500MB/10years.")
    ] = None,
    rounding: Annotated[
        str, typer.Option(metavar="SIZE", help="The step to which the carrier rounds up each connection.")
    ] = "10kB",
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Fix the interval between clips, such as 15m.")
    ] = None,
    codec: options.CodecSpec = None,
    max_bytes: options.MaxBytes = None,
    bitrate: options.Bitrate = None,
    packet_bytes: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1 << 24, help="A packet's size, for other codecs.")
    ] = None,
    clip: options.ClipSeconds = 10.0,
    as_json: options.AsJson = False,
) -> None:
    """Find the codec and the reporting interval that fit a LoRaWAN link or a data allowance."""
    from stapes.codecs.registry import spec_from
    from stapes.edge.budget import lorawan
    from stapes.edge.budget.plan import Packets, plan_data, plan_radio
    from stapes.edge.settings import check_every

    spec = spec_from(codec, max_bytes, bitrate, default="")
    packets = Packets.of(spec or "digest", clip, packet_bytes) if spec or packet_bytes else None
    interval = None if every is None else parse_seconds(every)
    check_every(interval, clip)
    found: RadioPlan | DataPlan
    if region is not None and allowance is None:
        place = lorawan.region(region)
        place = place.offering(data_rate or "") if dwell_time else place.without_dwell()
        rate = place.rates[0] if data_rate is None else place.rate(data_rate)
        found = plan_radio(place, rate, packets, clip, interval, fair_use)
        figures, lines, words = _radio_report(found, fair_use)
    elif allowance is not None and region is None and data_rate is None:
        daily = parse_allowance(allowance)
        found = plan_data(daily, parse_bytes(rounding), packets, clip, interval)
        figures, lines, words = _data_report(found, daily)
    else:
        raise SettingError("give either --region (with --dr, if known) or --allowance")

    packets = found.packets
    words = ["--codec", packets.codec, "--clip", f"{clip:.10g}", "--every", duration(found.every), *words]
    if as_json:
        common = {"codec": packets.codec, "bytes": packets.bytes, "clip": clip, "every": found.every}
        print(json.dumps({**common, "clips_a_day": DAY / found.every, **figures, "options": words}))
        return
    clips = f"{duration(clip)} long, every {duration(found.every)}: {round(DAY / found.every, 1):,g} a day"
    for name, line in {
        "Codec": f"{packets.codec}, {packets.bytes:,} bytes a clip",
        "Clips": clips,
        **lines,
    }.items():
        say(f"{name:<12}{line}")
    print()
    say(f"stapes sense mic {'--to URL' if allowance else '--command COMMAND'} {' '.join(words)}")


def _radio_report(plan: "RadioPlan", fair_use: bool) -> _Report:
    from stapes.edge.budget.lorawan import FAIR_USE_SECONDS

    region, rate, airtime = plan.region, plan.rate, plan.airtime
    duty, daily = airtime / plan.every, airtime * DAY / plan.every
    figures = {
        "region": region.name,
        "data_rate": rate.number,
        "modulation": rate.name,
        "max_payload": rate.payload,
        "airtime": round(airtime, 6),
        "airtime_a_day": daily,
        "duty_cycle": duty,
        "duty_cycle_limit": region.duty_cycle,
        "dwell_limit": region.dwell,
        "spacing": plan.spacing,
        "limited_by": plan.limited_by,
    }
    dwell = "; only on a network without the dwell time" if region.lifted else ""
    lines = {
        "Link": f"{region.name} DR{rate.number} ({rate.name}), up to {rate.payload} bytes a frame",
        "Airtime": f"{airtime:.3f} s a frame"
        + (f"; the dwell time is {region.dwell:g} s" if region.dwell else dwell),
        "Duty cycle": f"{duty:.3%}" + (f" of {region.duty_cycle:.0%} allowed" if region.duty_cycle else ""),
        "Each day": f"{daily:.1f} s on the air"
        + (f", of {FAIR_USE_SECONDS} s of fair use" if fair_use else ""),
        "Limit": f"a frame every {duration(plan.spacing)} ({plan.limited_by})",
    }
    return figures, lines, ["--spacing", duration(plan.spacing)]


def _data_report(plan: "DataPlan", allowed: float) -> _Report:
    used, days = plan.daily_bytes, MONTH // DAY
    figures = {
        "batch": plan.batch,
        "rounding": plan.rounding,
        "bytes_a_day": round(used),
        "bytes_a_month": round(used * days),
        "allowance_a_month": round(allowed * days),
    }
    rounded = f", each connection rounded up to {size(plan.rounding)}" if plan.rounding else ""
    lines = {
        "Batches": f"every {duration(plan.batch)}{rounded}",
        "Each day": f"{size(used)} with records, heartbeats, HTTP, TLS and TCP",
        "Each month": f"{size(used * days)} of {size(allowed * days)}",
    }
    return figures, lines, ["--batch", duration(plan.batch)]
