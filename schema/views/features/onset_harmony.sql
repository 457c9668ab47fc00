-- One row per row of onset_labels, with its key and its Roman numeral taken apart.
-- is_minor_key: Whether the local key is minor.
-- chord_function: tonic, subdominant, dominant, cadential (the six-four), applied or mediant.
-- chord_quality: major, minor, diminished or augmented.
-- chord_inversion: 0 in root position, up to 3.
-- is_seventh_chord: Whether the harmony has a seventh.
-- tonic_pitch_class: The local key's tonic; C is 0.
-- root_pitch_class: The harmony's root; C is 0. The cadential six-four counts as a tonic triad.
CREATE VIEW onset_harmony AS
WITH parsed AS (
    SELECT
        *,
        regexp_extract(
            -- Augmented sixths are written as the applied chords that they alter.
            regexp_replace(harmony, '^(Ger|It|Fr).*', 'viio65/V'),
            '^([#b]?[IViv]+)([%o+]?)M?(7|65|43|42|2|64|6)?(\(64\))?[^/]*/?([#b]?[IViv]+)?',
            ['numeral', 'form', 'figures', 'six_four', 'applied_to']
        ) AS chord,
        local_key[1] = lower(local_key[1]) AS is_minor_key,
        (instr('C D EF G A B', upper(local_key[1])) + 11
            + CASE local_key[2] WHEN '#' THEN 1 WHEN 'b' THEN -1 ELSE 0 END) % 12
            AS tonic_pitch_class
    FROM onset_labels
),
named AS (
    SELECT
        * EXCLUDE (chord),
        nullif(chord.numeral, '') AS numeral,
        nullif(chord.applied_to, '') AS applied_to,
        chord.form AS form,
        CASE WHEN chord.numeral <> '' THEN chord.figures END AS figures,
        chord.numeral = 'V' AND chord.six_four <> '' AS is_cadential,
        lower(ltrim(chord.numeral, '#b')) AS degree
    FROM parsed
)
SELECT
    * EXCLUDE (numeral, applied_to, form, figures, is_cadential, degree),
    CASE
        WHEN is_cadential THEN 'cadential'
        WHEN applied_to IS NOT NULL THEN 'applied'
        WHEN degree = 'i' THEN 'tonic'
        WHEN degree IN ('ii', 'iv') THEN 'subdominant'
        WHEN degree IN ('v', 'vii') THEN 'dominant'
        WHEN degree IN ('iii', 'vi') THEN 'mediant'
    END AS chord_function,
    CASE
        WHEN form IN ('o', '%') THEN 'diminished'
        WHEN form = '+' THEN 'augmented'
        WHEN numeral = lower(numeral) OR is_cadential AND is_minor_key THEN 'minor'
        WHEN numeral IS NOT NULL THEN 'major'
    END AS chord_quality,
    CASE
        WHEN is_cadential OR figures IN ('64', '43') THEN 2
        WHEN figures IN ('6', '65') THEN 1
        WHEN figures IN ('42', '2') THEN 3
        WHEN figures IN ('', '7') THEN 0
    END AS chord_inversion,
    list_contains(['7', '65', '43', '42', '2'], figures) AS is_seventh_chord,
    (
        tonic_pitch_class + 12
        + coalesce(compute_root_semitones(applied_to, is_minor_key), 0)
        + CASE
            WHEN is_cadential THEN 0
            WHEN numeral = 'vii' AND form = 'o' THEN 11
            ELSE compute_root_semitones(
                numeral, coalesce(applied_to = lower(applied_to), is_minor_key)
            )
        END
    ) % 12 AS root_pitch_class
FROM named;
