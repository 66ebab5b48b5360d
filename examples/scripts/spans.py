#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Spans from Python. Run it as: perf marker record -- python3 spans.py"""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

lib = ctypes.CDLL("libperfrecord.so.1")
lib.perf_marker_span_begin.argtypes = [ctypes.c_char_p]
lib.perf_marker_span_begin.restype = ctypes.c_uint64
lib.perf_marker_span_end.argtypes = [ctypes.c_uint64]
lib.perf_marker_int.argtypes = [ctypes.c_char_p, ctypes.c_int64]


@contextmanager
def span(name: str, **values: int) -> Iterator[None]:
    span_id = lib.perf_marker_span_begin(name.encode())
    for key, value in values.items():
        lib.perf_marker_int(key.encode(), value)
    try:
        yield
    finally:
        lib.perf_marker_span_end(span_id)


for page in range(20):
    with span("fetch", page=page):
        time.sleep(0.05 if page == 13 else 0.001)
