"""Limits on input, each far above what real files reach."""

from corpus.errors import FormatError

MEGABYTE = 2**20
MAX_TEXT_BYTES = 128 * MEGABYTE  # MusicXML, also when unpacked, and match files.
MAX_MIDI_BYTES = 32 * MEGABYTE
MAX_KERN_BYTES = 8 * MEGABYTE
MAX_MEI_COPIED_ELEMENTS = 500_000  # By @copyof, and by signs that repeat a bar or a beat.
MAX_MUSESCORE_SEC = 300
MAX_XML_DEPTH = 256  # The XML parser's own limit.
MAX_XML_TAGS = 8_000_000
MAX_LINE_LENGTH = 10_000  # In a match file.
MAX_SIGNATURES = 10_000  # Lines for key, metre and tempo in a match file.
MAX_TABLE_LINES = 1_000_000
MAX_MEASURES = 100_000  # As written, and as played.
MAX_SCORE_QUARTERS = 1_000_000
MAX_TICKS_PER_QUARTER = 2**24  # Finer rhythms are rounded to this grid.
MAX_PERFORMANCE_SEC = 7 * 24 * 3600


def check_measure_count(count: int) -> None:
    """Raise FormatError if `count` exceeds MAX_MEASURES."""
    if count > MAX_MEASURES:
        raise FormatError(f"the music spans more than the limit of {MAX_MEASURES:,} measures.")


def check_time(time_sec: float, remedy: str, line: int | None = None) -> None:
    """Raise FormatError, ending in `remedy`, if `time_sec` exceeds MAX_PERFORMANCE_SEC."""
    if abs(time_sec) > MAX_PERFORMANCE_SEC:
        hours = MAX_PERFORMANCE_SEC // 3600
        raise FormatError(f"a time lies beyond the limit of {hours} hours. {remedy}", line)


def check_size(size_bytes: int, limit_bytes: int, description: str) -> None:
    """Raise FormatError if `size_bytes` is 0 or exceeds `limit_bytes`."""
    if size_bytes > limit_bytes:
        raise FormatError(
            f"{description} is larger than the limit of {limit_bytes // MEGABYTE} MB. "
            "Split it into movements."
        )
    if not size_bytes:
        raise FormatError(f"{description} is empty. Save or download it again.")
