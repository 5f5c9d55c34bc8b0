import time
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families
from support.serving import Machine, healthy
from support.viewing import NOON, alarming, client_of

from stapes.server.web import metrics


def test_metrics_tell_each_sensors_state_and_the_servers_backlog(each_database):
    name = 'pump "7" \\ Süd'
    pump = alarming(each_database, name, began=NOON)
    Machine(each_database, "new").send(healthy(0, 2), score=False)
    client = client_of(each_database, "read")
    with patch.object(metrics, "time") as clock:
        clock.time.return_value = NOON + 4_000
        families = text_string_to_metric_families(client.get("/metrics").text)
    values = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    assert values["stapes_sensors", "alarm"] == values["stapes_sensor_state", name, "alarm"] == 1
    assert (values["stapes_sensor_severity", name], values["stapes_severities", "warning"]) == (2, 1)
    assert values["stapes_sensors", "silent"] == values["stapes_sensor_alarm", "new"] == 0
    assert (values["stapes_sensor_alarm", name], values["stapes_sensor_alarm_acknowledged", name]) == (1, 0)
    assert (
        values["stapes_sensor_score", name] == pump.row.score and ("stapes_sensor_score", "new") not in values
    )
    assert (values["stapes_sensor_hour_bytes", name], values["stapes_pending_clips",]) == (32 * 51, 2)
    assert NOON < values["stapes_sensor_last_seen_timestamp_seconds", name] <= time.time()
