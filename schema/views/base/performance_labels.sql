-- One row per score label per pass of each aligned performance. Join it to `notes` by position:
-- on performance_id, and on unfolded_tick being equal or lying before unfolded_end_tick.
-- kind: What is labelled, such as key, harmony, cadence or phrase.
-- value: The label's number, where it has one.
CREATE VIEW performance_labels AS
SELECT
    p.dataset,
    p.piece,
    p.performer,
    p.performance,
    l.kind,
    l.label,
    l.value,
    l.bar,
    l.pass_number,
    l.onset_quarter,
    l.end_quarter,
    l.written_quarter,
    l.origin,
    p.performance_id,
    p.score_id,
    l.written_index,
    l.unfolded_tick,
    l.unfolded_end_tick
FROM performances AS p
JOIN label_passes AS l ON l.score_id = p.score_id AND l.unfolding_id = p.unfolding_id;
