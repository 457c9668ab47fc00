import numpy as np

from corpus.dashboards.charts import downsample_series
from corpus.reporting.charts import Series


def test_a_long_background_line_keeps_its_peaks_and_a_main_line_every_point():
    x, y = np.arange(5000.0), np.random.default_rng(0).normal(size=5000)
    y[[17, 2500, 4999]] = 9, -9, 8

    thin = downsample_series(Series("pianists", x, y, is_faint=True))

    assert len(thin.x) == 500
    assert {17, 2500, 4999} <= set(thin.x)
    assert np.all(np.diff(thin.x) > 0)
    assert np.array_equal(thin.y, y[thin.x.astype(int)])
    assert len(downsample_series(Series("average", x, y)).x) == 5000
