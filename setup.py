"""Installs the top-level source folders under the one name `sihd`."""

from setuptools import find_packages, setup

LAYERS = ("common", "algorithms", "transforms", "runners", "pipelines")

setup(
    packages=[f"sihd.{name}" for name in find_packages(include=[f"{layer}*" for layer in LAYERS])],
    package_dir={f"sihd.{layer}": layer for layer in LAYERS},
    package_data={"": ["*.html", "*.css", "*.js", "py.typed"]},
)
