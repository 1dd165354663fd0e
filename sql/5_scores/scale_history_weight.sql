-- A history weight of a fitted model, scaled by the interaction's relative weight under --event-weight.
--
-- An item's contribution to its own score is not scaled, because those signals already count the events.
CREATE OR REPLACE MACRO cf_work.scale_history_weight(signal_amount, interaction_weight, is_self_edge) AS
signal_amount * CASE WHEN is_self_edge THEN 1 ELSE interaction_weight END;
