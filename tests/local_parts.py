"""The pipeline without a JVM: its parts are lists, so that thousands of cases can run."""

import pickle
from itertools import pairwise

import pyarrow as pa

from cepsim.events.sources import open_source
from cepsim.events.wanted import Wanted
from cepsim.results.tables import records_of
from cepsim.spark.pipeline import chunks
from cepsim.spark.pipeline.stages import Job, Pipeline


class LocalParts:
    def __init__(self, items):
        self.items, self.count = list(items), len(items)

    def map(self, step):
        return LocalParts(self.collect(step))

    def shuffle(self, count, deal):
        parts = [[] for _ in range(count)]
        for index, item in enumerate(self.items):
            for target, blob in deal(index, item):
                parts[target].append(blob)
        return LocalParts(pickle.loads(pickle.dumps(parts)))

    def collect(self, step, only=None):
        return [step(at, self.items[at]) for at in (range(self.count) if only is None else only)]

    stream = collect


def of_file(job, path):
    return Pipeline(job, chunks.of_files(LocalParts, str(path), job.wanted(), job.piece_events))


def of_rows(job, rows, borders=()):
    source, ends = open_source(rows, Wanted(())), [0, *borders, len(rows)]
    tables = [source.table[start:stop] for start, stop in pairwise(ends)]
    return Pipeline(job, LocalParts([source._replace(table=table) for table in tables]))


def records(pipeline):
    return [
        record
        for query, parts in pipeline.results.items()
        for record in records_of(query, pa.concat_tables(parts.items))
    ]


def job(query, piece_events, slack=None, late="drop", **columns):
    return Job(query, "query", slack, late, columns, piece_events)
