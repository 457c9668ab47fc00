-- One row per written position at which a note starts or a direction starts or ends, with the
-- dynamics and tempo marks that hold there.
-- dynamic_level: The last dynamics mark: ppp -4, pp -3, p -2, mp -1, mf 1, f 2, ff 3, fff 4.
-- has_dynamic_mark: Whether a dynamics mark stands here.
-- has_sforzando: Whether sf, fz, fp or the like stands here.
-- quarters_since_dynamic: Quarters since the last dynamics mark.
-- quarters_to_dynamic: Quarters until the next dynamics mark.
-- hairpin: crescendo, diminuendo or none. A word holds until the next mark, for 8 quarters at most.
-- tempo_change: slowing, quickening or none. A word holds until the next, for 8 quarters at most.
-- tempo_level: The last tempo word: 1 Adagio or slower, 2 Andante, 3 Allegretto, 4 Allegro, 5 Presto.
-- is_pedalled: Whether a pedal mark holds here.
-- tempo_qpm: The metronome mark in force, in quarters a minute.
-- score_id: Internal number of one version of a score.
-- onset_tick: Exact written position, in the score's ticks.
CREATE VIEW onset_marks AS
WITH marks AS (
    SELECT *, lower(text) AS words FROM stored_directions WHERE kind <> 'slur'
),
events AS (
    SELECT
        score_id,
        onset_tick AS tick,
        -- After fp or sfp, piano holds.
        CASE WHEN kind = 'dynamic' THEN nullif(list_position(
            ['ppp', 'pp', 'p', 'mp', '-', 'mf', 'f', 'ff', 'fff'],
            regexp_extract(words, '^(?:s?fz?)??(m[pf]|p{1,3}|f{1,3})(?:p*|f*)\b', 1)
        ) - 5, 0) END AS written_level,
        kind = 'dynamic' AND regexp_matches(words, '^(s+f|r+f|f+z|f+p)') AS is_sforzando,
        CASE
            WHEN regexp_matches(words, '\b(decresc|dim|calando|smorz|mancando|morendo)')
                THEN 'diminuendo'
            WHEN regexp_matches(words, '\bcresc') THEN 'crescendo'
        END AS swell,
        CASE WHEN kind = 'wedge' AND end_tick > onset_tick THEN end_tick END AS swell_end,
        CASE WHEN kind = 'pedal' AND text = 'sustain' THEN end_tick END AS pedal_end,
        CASE
            WHEN regexp_matches(words, '\b(rit\b|ritard|riten|rall|calando|smorz|allarg|cédez)')
                THEN 'slowing'
            WHEN regexp_matches(words, '\b(accel|string|stretto)') THEN 'quickening'
            WHEN regexp_matches(words, '\b(tempo|mouvement|en mesure)') THEN 'none'
        END AS tempo_change,
        CASE
            WHEN regexp_matches(words, 'prest[oi]|vivace|allegro (assai|molto)|molto allegro') THEN 5
            WHEN regexp_matches(words, 'allegretto|moderato|m[ei]nuet|mässig|modéré') THEN 3
            WHEN regexp_matches(words, 'allegro|schnell|lebhaft|rasch|\bvif\b') THEN 4
            WHEN regexp_matches(words, 'andant') THEN 2
            WHEN regexp_matches(words, '\b(adagio|largo|larghetto|lento?|grave|langsam)\b') THEN 1
        END AS tempo_level,
        CASE WHEN kind = 'tempo' AND value > 0 THEN value END AS tempo_qpm
    FROM marks
    UNION ALL BY NAME
    SELECT score_id, onset_tick AS tick FROM stored_written_notes
),
positions AS (
    SELECT
        score_id,
        tick,
        max(written_level) AS new_level,
        coalesce(bool_or(is_sforzando), false) AS has_sforzando,
        CASE WHEN new_level IS NOT NULL OR has_sforzando THEN tick END AS dynamic_tick,
        coalesce(max(swell), CASE WHEN new_level IS NOT NULL THEN 'none' END) AS new_swell,
        max(coalesce(swell_end, tick + 8 * ticks_per_quarter)) FILTER (swell IS NOT NULL)
            AS swell_until,
        max(tempo_change) AS new_tempo_change,
        max(tick + 8 * ticks_per_quarter) FILTER (tempo_change IS NOT NULL) AS tempo_change_until,
        max(tempo_level) AS new_tempo_level,
        max(tempo_qpm) AS new_qpm,
        max(pedal_end) AS pedal_until,
        ticks_per_quarter
    FROM events
    JOIN stored_scores USING (score_id)
    GROUP BY score_id, tick, ticks_per_quarter
)
SELECT
    score_id,
    tick AS onset_tick,
    last_value(new_level IGNORE NULLS) OVER running AS dynamic_level,
    dynamic_tick IS NOT NULL AS has_dynamic_mark,
    has_sforzando,
    (tick - max(dynamic_tick) OVER running) / ticks_per_quarter AS quarters_since_dynamic,
    (lead(dynamic_tick IGNORE NULLS) OVER running - tick) / ticks_per_quarter AS quarters_to_dynamic,
    CASE
        WHEN tick <= last_value(swell_until IGNORE NULLS) OVER running
            THEN last_value(new_swell IGNORE NULLS) OVER running
        ELSE 'none'
    END AS hairpin,
    CASE
        WHEN tick <= max(tempo_change_until) OVER running
            THEN last_value(new_tempo_change IGNORE NULLS) OVER running
        ELSE 'none'
    END AS tempo_change,
    last_value(new_tempo_level IGNORE NULLS) OVER running AS tempo_level,
    coalesce(tick < max(pedal_until) OVER running, false) AS is_pedalled,
    last_value(new_qpm IGNORE NULLS) OVER running AS tempo_qpm
FROM positions
WINDOW running AS (PARTITION BY score_id ORDER BY tick ROWS UNBOUNDED PRECEDING);
