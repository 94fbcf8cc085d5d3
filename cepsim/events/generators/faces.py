"""The face scenario of the batch-scheduling paper. Its video is not public, so this is modelled."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from cepsim.events.generators import Scenario
from cepsim.events.generators.traffic import times_column
from cepsim.events.kinds import Floats, Ints

_FACE_GAP_S = 0.01  # between the faces of one frame
_NOISE = 0.2  # on each feature, so that two pictures of a person correlate at about 0.96


class Faces(Scenario):
    """Bursts of `face` events from a camera, and `query` events that ask for a person. 150 min."""

    kind = "faces"
    default_events = 13_500

    frame_s: float = Field(2, ge=1e-3, le=1e6, description="from one video frame to the next")
    in_view: float = Field(2, ge=0.01, le=1000, description="faces in a frame, on average")
    group: float = Field(2, ge=1, le=1000, description="mean size of a group that walks by")
    stay_frames: float = Field(5, ge=1, le=1000, description="mean frames that a group stays for")
    query_gap_s: float = Field(2, ge=1e-6, le=1e6, description="mean gap between queries")
    scope_s: float = Field(10, ge=1e-3, le=1e6, description="from a query to its `deadline`")
    people: int = Field(200, ge=1, le=100_000, description="how many people there are")
    features: int = Field(32, ge=2, le=256, description="length of the `features` list")

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        query_times = np.cumsum(random.exponential(self.query_gap_s, events))
        face_times, seen = self._faces(events, random)
        seconds = np.concatenate([query_times, face_times])
        order = np.argsort(seconds, kind="stable")[:events]
        person = np.concatenate([random.integers(self.people, size=events), seen])[order]
        return self.pictured(seconds[order], order < events, person, random)

    def pictured(
        self, seconds: Floats, is_query: np.ndarray, person: Ints, random: np.random.Generator
    ) -> pa.Table:
        events = len(seconds)
        looks = random.standard_normal((self.people, self.features))
        features = looks[person] + _NOISE * random.standard_normal((events, self.features))
        offsets = np.arange(events + 1) * self.features
        deadlines = times_column(seconds + self.scope_s)
        return pa.table(
            {
                "ts": times_column(seconds),
                "type": pa.array(["face", "query"]).take(is_query.astype(np.int8)),
                "person": person,
                "deadline": deadlines.take(pa.array(np.arange(events), mask=~is_query)),
                "features": pa.LargeListArray.from_arrays(offsets, features.round(3).ravel()),
            }
        )

    def _faces(self, least: int, random: np.random.Generator) -> tuple[Floats, Ints]:
        """At least so many faces: when each is seen, and whose it is."""
        faces_per_group = self.group * self.stay_frames
        parts, count, frame = [], 0, 0.0
        while count < least:
            groups = int((least - count) / faces_per_group) + 1
            came = frame + np.cumsum(random.exponential(faces_per_group / self.in_view, groups))
            sizes = random.geometric(1 / self.group, groups)
            stays = np.repeat(random.geometric(1 / self.stay_frames, groups), sizes)
            walker = np.repeat(np.arange(len(stays)), stays)
            frames = np.repeat(came.astype(np.int64), sizes)[walker] + _rank_among_equals(walker)
            parts.append((frames, random.integers(self.people, size=len(stays))[walker]))
            # Later groups would also be in any frame after this one.
            frame = came[-1]
            count = sum(int(np.count_nonzero(each < int(frame))) for each, _ in parts)
        frames, people = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(frames, kind="stable")
        frames = frames[order]
        return frames * self.frame_s + _rank_among_equals(frames) * _FACE_GAP_S, people[order]


def _rank_among_equals(ordered: Ints) -> Ints:
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)


class SteadyFaces(Scenario):
    """Four `face` events every two seconds and a `query` every second, like clockwork."""

    kind = "steady-faces"
    default_events = 6000

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        period, place = np.divmod(np.arange(events), 6)
        seconds = 2 * period + np.array([*(_FACE_GAP_S * np.arange(4)), 0.5, 1.5])[place]
        faces = Faces()
        return faces.pictured(
            seconds, place >= 4, random.integers(faces.people, size=events), random
        )
