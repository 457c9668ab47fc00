-- One row per pedal movement of a performance.
-- pedal: sustain, sostenuto or soft.
-- time_sec: Time in the recording.
-- value: Depth, from 0 (up) to 127 (down).
-- pedal_index: Order of the movements of one pedal, which may share a time.
CREATE VIEW pedals AS
SELECT
    p.dataset,
    p.piece,
    p.performer,
    p.performance,
    CASE e.controller WHEN 64 THEN 'sustain' WHEN 66 THEN 'sostenuto' WHEN 67 THEN 'soft' END
        AS pedal,
    e.time_sec,
    e.value,
    p.performance_id,
    e.pedal_index
FROM performances AS p
JOIN stored_pedals AS e ON e.recording_id = p.recording_id;
