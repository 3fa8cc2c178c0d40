import subprocess
import sys
from importlib.util import find_spec

from support import ROOT

# In a process of its own, which has imported nothing else.
EVERY_RECORD_IS_NAMED = """
import sys
from importlib import import_module
from sihd.algorithms.base import Record
from sihd.transforms.state.stored_names import CLASSES, record_class, stored_name

for module in sys.argv[1:]:
    import_module(module)

def below(kind):
    return {own for child in kind.__subclasses__() for own in (child, *below(child))}

records = {kind for kind in below(Record) if not kind.__name__.startswith("_")}
assert all(record_class(stored_name(kind)) is kind for kind in records)
assert len(set(CLASSES.values())) == len(CLASSES)
assert all(f"sihd.{path.partition(':')[0]}" not in sys.modules or record_class(name) for name, path in CLASSES.items())
"""
EXTRAS = {"pyflink": ["from pyflink"], "google.cloud.pubsub_v1": ["from google", "pubsub.client import"]}


def is_installed(module):
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def test_all_modules_import_in_one_process_and_each_record_has_a_stored_name():
    """Those that need an extra are among them wherever it is installed."""
    lacking = [mark for extra, marks in EXTRAS.items() if not is_installed(extra) for mark in marks]
    modules = [
        "sihd." + ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for layer in ("common", "algorithms", "transforms", "runners", "pipelines")
        for path in (ROOT / layer).rglob("*.py")
        if not any(mark in path.read_text() for mark in lacking)
    ]
    assert len(modules) > 150
    subprocess.run([sys.executable, "-c", EVERY_RECORD_IS_NAMED, *modules], check=True)
