-- One row per played note of a performance.
-- played_note_id: The played note's id, unique in its performance.
-- pitch: MIDI note number; middle C is 60.
-- onset_sec: When the note was struck.
-- offset_sec: When the key was released. The pedal never extends it.
-- velocity: MIDI velocity, from 1 to 127.
-- loudness_db: Loudness, for a note measured from audio.
-- channel: MIDI channel, from 0.
-- track: MIDI track, from 0.
-- played_index: Index among the performance's played notes, from 0, by onset and then pitch.
CREATE VIEW played_notes AS
SELECT
    p.dataset,
    p.piece,
    p.performer,
    p.performance,
    n.note_id AS played_note_id,
    n.pitch,
    n.onset_sec,
    n.offset_sec,
    nullif(n.velocity, 0) AS velocity,
    n.loudness_db,
    n.channel,
    n.track,
    p.performance_id,
    n.played_index
FROM performances AS p
JOIN stored_played_notes AS n ON n.recording_id = p.recording_id;
