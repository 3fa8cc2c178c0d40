from dataclasses import replace

import numpy as np
import pytest

from sihd.algorithms.base import Rows
from sihd.algorithms.sample import Sample
from sihd.transforms.settings.job import Settings
from sihd.transforms.stages.merge import MergeStage
from sihd.transforms.stages.options import GraphOptions
from sihd.transforms.stages.relabel import RelabelStage


@pytest.mark.parametrize("is_whole", [True, False])
def test_clusters_go_to_the_shards_that_may_have_rows_and_are_passed_on_once(is_whole):
    settings, options = Settings.of(window="10rows"), GraphOptions()
    values, model = np.random.default_rng(0).random((20, 2), np.float32), settings.model
    samples = [model.sample(model.learn(None, Rows(source, 0, ("x", "y"), values))[1]) for source in "abc"]
    if not is_whole:
        samples[0] = replace(samples[0], cutoff=max(Sample.merge(samples).priorities))
    (merged,), stage = MergeStage(settings).advance(None, samples)[1], RelabelStage(settings, options)
    assert set(stage.shards(merged)) == set(map(options.shard, "abc") if is_whole else range(options.shards))
    assert sum(len(list(stage.label(shard, [merged]))) for shard in stage.shards(merged)) == 1
