"""The JSON of the API. Times are Unix seconds. Levels are in dB, with the sensor's calibration added."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from stapes.server.db.schema import AnyRow, Assessment, State, Task
from stapes.server.db.verdicts import ClipVerdict
from stapes.tasks.monitor import Severity


class Noted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: str = Field("", description="For the machine's log")


class SensorSettings(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    name: str = ""
    group_name: str | None = Field(None, description="It routes notifications, and holds sister machines")
    site: str | None = None
    line: str | None = None
    machine_model: str | None = None
    task: Task = "auto"
    baseline_clips: int = 50
    calibration: float | None = Field(None, description="dB to add to its levels")
    interval: float | None = Field(None, description="Seconds between its reports; 0 expects none")
    dev_eui: str | None = None
    fport: int | None = None
    zone: str | None = Field(None, description="Its site's time zone, such as Europe/Paris")
    triggered: bool = Field(False, description="Loudness chooses all its clips, so they give no average")
    day_limit: float | None = Field(None, description="For an hour's LAeq from 07:00 to 23:00, in dB SPL")
    night_limit: float | None = None
    latitude: float | None = Field(None, description="With the longitude, where it stands, in degrees")
    longitude: float | None = None
    rpm: float | None = Field(None, description="The shaft's speed. Naming a part needs it")
    bearing: str | None = Field(None, description="BALLS,BALL_MM,PITCH_MM[,DEGREES]")
    vanes: int | None = None
    teeth: int | None = None


class Sensor(SensorSettings):
    model_config = ConfigDict(extra="ignore")

    id: int
    kind: Literal["sensor", "lorawan", "phone"]
    state: State
    detail: str
    state_since: float
    severity: Severity
    diagnosis: str | None = Field(description="The faulty part, if its open alarm names one")
    evidence: str | None
    situation: int = Field(description="Hand it back with an action, to have a stale one refused")
    alarm_id: int | None = Field(description="Its open alarm, in any state")
    muted_until: float | None
    clip_time: float | None
    score: float | None
    threshold: float | None
    level: float | None
    laeq: float | None
    label: str | None
    model_id: int | None
    classifier_id: int | None
    scoring_history: bool
    seen_at: float | None
    heartbeat: dict[str, Any] | None
    received_frames: int | None = Field(description="LoRaWAN uplinks, on all ports")
    lost_frames: int | None = Field(description="Those that its frame counter shows to be missing")


class NewToken(BaseModel):
    sensor_id: int
    token: str = Field(description="Shown only now")


class Tag(BaseModel):
    label: str
    probability: float
    mid: str = Field(description="AudioSet's id")


class ClipOut(BaseModel):
    id: int
    sensor_id: int
    stream: str
    sequence: int
    time: float = Field(description="The sensor's if that is credible, and otherwise told from its arrival")
    sensor_time: float | None
    received_at: float
    seconds: float
    codec: str
    bytes: int
    latitude: float | None
    longitude: float | None
    pending: bool
    verdict: ClipVerdict | None
    reason: str | None
    level: float | None = Field(description="Unweighted. Tags have none")
    laeq: float | None = Field(description="A machine's digest has none")
    lafmax: float | None
    la90: float | None
    estimate: bool = Field(description="Whether `laeq` is told from another codec than tags")
    calibrated: bool = Field(description="Whether the levels are dB SPL, and not dB against full scale")
    triggered: bool = Field(description="Whether it was chosen for its loudness")
    source: str | None
    tags: list[Tag] = Field(description="Every class in a tags packet, best first")
    score: float | None
    threshold: float | None
    alarm_id: int | None
    severity: Severity | None = Field(description="The machine's, as it stood after this clip")
    diagnosis: str | None = Field(description="Likewise, the faulty part")
    evidence: str | None = Field(description="For that part, from the clip's alarm")
    trend: float | None = Field(description="dB against the first baseline")
    label: str | None
    probability: float | None
    unknown: bool | None
    sound_group: str | None
    pollution: str | None


class Hour(BaseModel):
    hour: int
    clips: int
    bytes: int
    flagged: int
    silent: int
    score_mean: float | None
    score_max: float | None
    trend: float | None = Field(description="The mean, in dB against the first baseline")
    level: float | None = Field(description="The energy mean")
    level_max: float | None
    laeq: float | None = Field(description="Of a place. Clips that were chosen for their loudness give none")
    lafmax: float | None
    estimate: bool = Field(description="Whether those two rest on other packets than tags")
    coverage: float = Field(description="The share of the hour that `laeq` rests on")
    pollution_share: float | None = Field(description="Of the time that the classifier heard")
    pollution_level: float | None = Field(description="The energy mean of related clips; for tags, of LAeq")
    labels: dict[str, int] = Field(description="Clips by label")
    unknown: int


class Alarm(BaseModel):
    id: int
    sensor_id: int
    sensor: str
    raised_at: float
    started_at: float
    last_at: float
    clips: int
    clip_id: int
    score: float
    threshold: float
    explanation: str
    severity: Severity = Field(description="Now, or once it has ended the worst that it had")
    danger_at: float | None
    recovering: bool
    diagnosis: str | None
    evidence: str | None
    markable: str | None = Field(description="The sound that marking as normal would take")
    situation: int = Field(description="Its sensor's")
    acknowledged_at: float | None
    acknowledged_by: str | None
    ended_at: float | None
    ended_by: str | None
    outcome: Literal["recovered", "normal", "relearned"] | None = Field(description="How it ended")
    assessment: Assessment | None = Field(description="What a person found")
    assessed_at: float | None


class Mark(BaseModel):
    id: int
    text: str = Field(description="The sound that was marked as normal")


class SetAside(BaseModel):
    id: int
    sensor_id: int | None
    dev_eui: str | None
    received_at: float
    reason: str
    bytes: int


class Attached(BaseModel):
    model_id: int
    kind: str


class Status(BaseModel):
    sensors: dict[State, int]
    troubles: dict[str, str] = Field(description="What is wrong with the server itself, by kind")
    pending_clips: int
    queued_notifications: int


def calibrated(level: float | None, calibration: float | None) -> float | None:
    return None if level is None else level + (calibration or 0)


def shaped_sensor(row: AnyRow) -> Sensor:
    """From a row of `listing.LISTING`."""
    levels = {name: calibrated(getattr(row, name), row.calibration) for name in ("level", "laeq")}
    return Sensor.model_validate(row._asdict() | levels)
