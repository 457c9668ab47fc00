-- One row per model.
-- model: The model's name.
-- kind: The learner that made it, such as rules.
-- trained_on: The dataset or collection that it learned from. NULL if a person wrote it.
-- trained_at_revision: The revision whose data it learned from.
-- seed: The random seed.
-- parameters: The learner's settings, as JSON.
-- body: The model itself, as JSON.
-- model_id: Internal number of the model.
CREATE VIEW models AS
SELECT model, kind, trained_on, trained_at_revision, seed, parameters, body, model_id
FROM stored_models
WHERE is_current(valid_from, valid_to);
