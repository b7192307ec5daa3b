"""Odd inputs, and how many to try. `FUZZ=100` tries 100 times as many."""

import copy
import os

from google.protobuf.json_format import ParseDict
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

_TIMES = int(os.environ.get("FUZZ", "1"))


def tries(count, **more):
    return settings(
        max_examples=count * _TIMES,
        derandomize=_TIMES == 1,
        suppress_health_check=list(HealthCheck),
        **more,
    )


def examples(count, strategy):
    """For a server, which remembers what it was sent, so that no failure could be shrunk."""
    found = []

    @tries(count, phases=[Phase.generate])
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def made_of(*pieces, most=12):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=most).map("".join)


ODD_TEXTS = (
    *("", " ", "\x00", "a\x00b", "\x1b[31m", "cut \ud83d", "内部", "İß", "²", "٣", "🙂", "\u0301"),
    *("%", "_", "\\", "'", '"', "*", "[", "{}", "..", "/", "a\r\nb", "x" * 201, "ab " * 1000),
    *("0", "1", "2", "-1", "1.5", "nan", "inf", "1e400", "true", "null", "9" * 15, "9" * 30),
    *("2147483648", "9007199254740991", "0001-01-01T00:00+23:00", "9999-12-31T23:59-23:00"),
    *("0001-01-01", "1970-01-01", "2027-01-02T03:00", "9999-12-31T23:59:59"),
    *("00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
)
ODD_NUMBERS = (0, 1, -1, 0.5, 2**31, 2**53 - 1, 2**63 - 1, 2**63, 2**64, 10**400, 1e308)
texts = st.sampled_from(ODD_TEXTS) | st.text(max_size=12)
values = st.one_of(
    texts,
    st.sampled_from((*ODD_NUMBERS, float("nan"), float("inf"))),
    st.sampled_from((None, True, False, [], {}, [[]], [None], [{}], {"cut \ud83d": None})),
    st.lists(texts, max_size=2) | st.dictionaries(texts, texts, max_size=2),
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def spoiled(draw, sound, odd=values):
    """A JSON value with up to three of its parts replaced or left out."""
    holder = [copy.deepcopy(sound)]
    for _ in range(draw(st.integers(1, 3))):
        container, key = draw(st.sampled_from(list(places(holder))[::-1]))
        if container is not holder and draw(st.integers(0, 5)) == 5:
            del container[key]
        else:
            container[key] = copy.deepcopy(draw(odd))
    return holder[0]


@st.composite
def damaged(draw, sound):
    """Bytes with a short stretch replaced."""
    start = draw(st.integers(0, len(sound)))
    return sound[:start] + draw(st.binary(max_size=3)) + sound[start + draw(st.integers(0, 3)) :]


def binary(signal, body):
    """OTLP/JSON as protobuf."""
    kind = {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}[signal]
    return ParseDict(body, kind(), ignore_unknown_fields=True).SerializeToString()
