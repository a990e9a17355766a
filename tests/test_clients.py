"""Reads side by side, which must work where multiprocessing does not."""

import threading

import pytest

from undrift.aws.clients import Aws, Clock

AWS = Aws(lambda service: None, Clock(), threads=3)


def test_reads_overlap_and_keep_their_order_with_no_shared_memory(monkeypatch):
    monkeypatch.delattr("_multiprocessing.SemLock")
    together = threading.Barrier(3, timeout=10)

    assert AWS.side_by_side(lambda n: (together.wait(), n * 2)[1], range(6)) == [0, 2, 4, 6, 8, 10]


def test_one_failed_read_fails_them_all():
    with pytest.raises(IndexError):
        AWS.side_by_side("ab".__getitem__, range(6))
