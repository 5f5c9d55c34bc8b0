import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.protocol import MAX_REPLY_BYTES, Envelope, Heartbeat, ProtocolError, Reply, Token, Wanted

TOKEN = Token("stp_0123456789ab_" + "0123456789" * 4)


def test_the_specified_vector_holds():
    page = (Path(__file__).parents[1] / "docs" / "formats" / "protocol.md").read_text()
    vector = re.sub(r"\n +", "", page.partition("## Test vector")[2])
    stated = dict(re.findall(r"^(public key|\w+) +(\S+)$", vector, re.MULTILINE))
    envelope = Envelope.seal(TOKEN, "heartbeat", Heartbeat(3600).to_bytes(), bytes(range(8)))
    answer = envelope.answer(Reply(1_700_000_000.5), TOKEN.hash)
    assert (TOKEN.text, TOKEN.hash.hex()) == (stated["token"], stated["hash"])
    assert (TOKEN.public_key.hex(), envelope.topic) == (stated["public key"], stated["topic"])
    assert envelope.payload == bytes.fromhex(stated["signature"] + stated["nonce"]) + stated["body"].encode()
    assert answer == bytes.fromhex(stated["MAC"] + stated["nonce"]) + stated["reply"].encode()


def test_a_token_shows_in_no_repr_and_matches_only_its_own_hash():
    token = Token.new()
    assert token.text[-40:] not in repr(token)
    assert token.matches(token.hash) and not token.matches(Token.new().hash)


def test_a_signature_covers_the_sensor_the_kind_the_nonce_and_the_body():
    sealed = Envelope.seal(TOKEN, "packets", b"body")
    assert Envelope.parse(sealed.topic, sealed.payload).is_signed_by(TOKEN.public_key)
    assert not sealed.is_signed_by(Token.new().public_key)
    for change in [{"kind": "replay"}, {"body": b"bodz"}, {"nonce": bytes(8)}, {"token_id": "0" * 12}]:
        assert not replace(sealed, **change).is_signed_by(TOKEN.public_key)


def test_an_answer_is_proven_only_for_its_own_message_and_token():
    sealed, reply = Envelope.seal(TOKEN, "packets", b"body"), Reply(1.7e9, stored=1)
    assert sealed.read_answer(sealed.answer(reply, TOKEN.hash), TOKEN) == (reply, True)
    same_nonce = Envelope.seal(TOKEN, "packets", b"other", sealed.nonce)
    for answer in [sealed.answer(reply, None), same_nonce.answer(reply, TOKEN.hash)]:
        assert sealed.read_answer(answer, TOKEN) == (reply, False)
    with pytest.raises(ProtocolError, match="another message"):
        sealed.read_answer(Envelope.seal(TOKEN, "packets", b"body").answer(reply, TOKEN.hash), TOKEN)


def test_messages_survive_the_trip_and_the_largest_reply_fits():
    beat = Heartbeat(300, "stalled", 60, 5, 7, "1.0", ("mel", "opus"), ("f" * 16,) * 64)
    assert Heartbeat.parse(beat.to_bytes()) == beat
    wanted = (Wanted(2**64 - 1, 2**32 - 1, "opus"),) * 16
    reply = Reply(1.7e9, 1, 2, 3, wanted, 400, "\N{BELL}" * 200, "\N{BELL}" * 200, beat.earlier)
    assert Reply.parse(reply.to_bytes()) == reply
    assert len(replace(reply, wanted=wanted * 9, error=reply.error * 9).to_bytes()) <= MAX_REPLY_BYTES


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{}",
        b"[" * 4000,
        b'{"interval":NaN}',
        b'{"interval":true}',
        b'{"interval":1,"waiting":-1}',
    ],
)
def test_a_bad_heartbeat_is_refused(body):
    with pytest.raises(ProtocolError):
        Heartbeat.parse(body)


KEYS = st.sampled_from(
    ["source", "every", "waiting", "version", "replay", "stored", "wanted", "stream", "time"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("0a\n\0\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_json_gives_a_message_that_can_be_sent_again_or_a_protocol_error(fields):
    body = json.dumps({"interval": 1, "status": 200, "time": 1.7e9, **fields}).encode()
    with suppress(ProtocolError):
        assert Heartbeat.parse(body).version.isprintable()
    with suppress(ProtocolError):
        assert len(Reply.parse(body).to_bytes()) <= MAX_REPLY_BYTES
