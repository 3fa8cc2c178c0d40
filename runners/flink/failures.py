"""Java stack traces, as one line that names the remedy."""

from __future__ import annotations

import os
import re

_OWN = re.compile(r"SihdError'?>?: (.*)")
_REMEDIES = {
    r"No module named '?([\w.]+)": (
        "the TaskManagers' Python has no {0}: put a `python3` with this version of sihd[flink] first on their PATH"
    ),
    r'Cannot run program "([^"]*)"|Failed to find (?:libpython|PemJa)': (
        "the TaskManagers cannot start Python: name one that has sihd[flink] with --flink_conf python.executable=PATH"
    ),
    r"NoSuchFieldException: loadedLibraryNames|already loaded in another classloader|pemja\.\S+ cannot be cast": (
        "this TaskManager cannot run a second Python job: put opt/flink-python-*.jar in the cluster's lib/, "
        "set classloader.parent-first-patterns.additional to `pemja.`, and restart it"
    ),
    r"Could not find a file system implementation for scheme '(\w+)'": (
        "Flink has no plugin for checkpoints on {0}://: add it to the cluster's plugins/, "
        "or give --flink_conf execution.checkpointing.dir=PATH"
    ),
    r"OutOfMemoryError: Java heap|exceeds JVM heap space|exceeds the maximum size of a sort buffer": (
        "a window does not fit in a TaskManager: raise taskmanager.memory.process.size, or shorten --window"
    ),
    r"UnsupportedClassVersionError": "this Java is too old for Flink: install Java 17, or point JAVA_HOME at it",
}
_PASSING = {
    r"NoResourceAvailableException": "the cluster has too few free slots: add TaskManagers, or lower --parallelism",
    r"Insufficient number of network buffers": (
        "a TaskManager is short of network buffers: set its taskmanager.network.sort-shuffle.min-buffers to 32"
    ),
    r"JobCancellationException": "the job was cancelled on the cluster",
}


def is_lasting(trace: str) -> bool:
    """Whether a restart would meet the same fault."""
    return bool(_OWN.search(trace)) or any(re.search(pattern, trace) for pattern in _REMEDIES)


def explain(trace: str) -> str:
    if os.environ.get("SIHD_TRACEBACK"):
        return trace
    if own := _OWN.search(trace):
        return own[1]
    for pattern, remedy in (_REMEDIES | _PASSING).items():
        if match := re.search(pattern, trace):
            return remedy.format(*match.groups())
    causes = re.findall(r"^(?:Caused by)?: (.*)", trace, re.MULTILINE) or trace.strip().splitlines()[:1]
    return re.sub(r"^(\w+\.)+", "", causes[-1])[:400]
