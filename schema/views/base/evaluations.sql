-- One row per stored evaluation of a model.
-- evaluated_on: The dataset or collection that it was scored on.
-- method: How it was scored, such as on held-out works.
-- result: The rows of the result, as JSON.
-- revision: The revision that stored it.
CREATE VIEW evaluations AS
SELECT m.model, e.evaluated_on, e.method, e.result, e.valid_from AS revision
FROM stored_evaluations AS e
JOIN models AS m ON m.model_id = e.model_id
WHERE is_current(e.valid_from, e.valid_to);
