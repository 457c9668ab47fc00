"""What Widmer (2001) reports."""

from corpus.learning.rules.rule import Interval, OneOf, Rule
from corpus.learning.rules.table import CoverageCounts

MIN_COVERAGE = 0.02
MIN_PRECISION = 0.7
TRAINING_NOTES = 41_116
CHOPIN_NOTES = 6_088

RULE_COUNTS = {"lengthen": 4, "shorten": 2, "louder": 3, "softer": 3, "staccato": 4, "legato": 1}

TABLE_1 = {
    "lengthen": CoverageCounts(3069, 1234, 13410, 20551),
    "shorten": CoverageCounts(397, 179, 13307, 20550),
    "louder": CoverageCounts(1318, 591, 11629, 18260),
    "softer": CoverageCounts(625, 230, 9429, 20113),
    "staccato": CoverageCounts(6916, 1089, 22132, 18984),
    "legato": CoverageCounts(687, 592, 9256, 31860),
}
TABLE_2 = {
    "lengthen": CoverageCounts(596, 242, 2036, 3175),
    "shorten": CoverageCounts(90, 45, 2193, 3013),
    "louder": CoverageCounts(210, 87, 1601, 3055),
    "softer": CoverageCounts(53, 45, 1598, 2725),
    "staccato": CoverageCounts(861, 228, 2192, 3996),
    "legato": CoverageCounts(131, 57, 2827, 3361),
}
TABLE_3 = {
    "lengthen": CoverageCounts(1752, 327, 2537, 2988),
    "shorten": CoverageCounts(1472, 110, 2767, 2746),
    "louder": CoverageCounts(601, 285, 2392, 2578),
    "softer": CoverageCounts(0, 0, 2249, 2784),
    "staccato": CoverageCounts(950, 166, 2932, 2802),
    "legato": CoverageCounts(17, 27, 2011, 3723),
}
PIANIST_15 = {
    "lengthen": CoverageCounts(89, 4, 122, 129),
    "shorten": CoverageCounts(71, 3, 120, 132),
}

TL2 = Rule(
    "lengthen",
    (OneOf("abstract_duration_context", ("equal-longer",)), Interval("metr_strength", high=1)),
)
TL2_COUNTS = CoverageCounts(1894, 588, 13410, 20551)
