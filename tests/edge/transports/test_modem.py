import base64
from itertools import pairwise

import pytest

import stapes
from stapes.codecs.registry import make_codec
from stapes.edge.clock import moment
from stapes.edge.transports.base import LinkError
from stapes.edge.transports.modem import Modem, parse_command
from stapes.errors import SettingError


@pytest.fixture
def radio(sensor, tmp_path):
    """Runs a sensor once with a shell script as its modem, and returns all that the script printed."""
    log = tmp_path / "frames"
    log.touch()

    def run(script, *words, spacing=0, **changes):
        command = ["sh", "-c", f"{{ {script}; }} >>{log}", "modem", *words]
        sensor.once(to=None, command=command, spacing=spacing, **changes)
        return log.read_text().splitlines()

    return run


def test_the_command_gets_the_bare_packet_as_text(radio, record):
    record("$(reboot).wav")
    (line,) = radio('echo "$1" "$2" "$3" "$(cat)"', "AT+SEND=1:{hex}", "{base64}", "{other};$HOME")
    at, text, untouched, piped = line.split()
    packet = bytes.fromhex(piped)
    assert (at, base64.b64decode(text), untouched) == (f"AT+SEND=1:{piped}", packet, "{other};$HOME")
    assert len(packet) == 51 and isinstance(stapes.decode(packet), stapes.Digest)


def test_a_trigger_that_the_radio_cannot_tell_of_is_named(radio, record, caplog):
    record("1.wav")
    assert radio("cat", loud=-60) and "sensor set NAME --triggered" in caplog.text


@pytest.mark.slow
def test_a_backlog_and_a_restart_keep_the_spacing(radio, record):
    record("1.wav", 2)
    radio("date +%s.%N", spacing=0.5)
    record("2.wav")
    calls = [float(line) for line in radio("date +%s.%N", spacing=0.5)]
    assert len(calls) == 3 and all(later - earlier >= 0.5 for earlier, later in pairwise(calls))


def test_a_reboot_does_not_shorten_the_wait(open_outbox):
    outbox = open_outbox()
    outbox.store.note("call", (outbox.clock.boot + 1, moment() + 1e6))
    assert Modem(["true"], outbox, 280, 1)._due == 280


@pytest.mark.slow
def test_a_modem_that_fails_or_hangs_loses_nothing(radio, record):
    record("1.wav")
    with pytest.raises(LinkError, match="status 3"):
        radio("exit 3")
    with pytest.raises(LinkError, match="did not end within"):
        radio("sleep 600", timeout=0.1)
    assert len(radio("cat")) == 1


@pytest.mark.slow
def test_a_packet_that_the_modem_never_takes_blocks_nothing(radio, record):
    record("1.wav")
    with pytest.raises(LinkError):
        radio("exit 1", codec=make_codec("digest:99"))
    record("2.wav", gain=0.5)
    with pytest.raises(LinkError):
        radio('[ ${#1} -le 102 ] && echo "$1"', "{hex}")
    assert [len(line) // 2 for line in radio("cat")] == [51, 99]


def test_settings_that_would_break_the_radios_limits_are_refused(radio):
    with pytest.raises(SettingError, match="outruns calls that are 280s apart"):
        radio("cat", spacing=None, every=60)
    with pytest.raises(SettingError, match="fits no LoRaWAN frame"):
        radio("cat", spacing=None, codec=make_codec("raw"))
    with pytest.raises(SettingError, match="no program"):
        parse_command("no-such-modem {hex}")
