-- One row per history item, with a uniform weight for the items of the open session and 0 for the others.
--
-- A long history therefore does not dilute a signed-in user's cart.
CREATE OR REPLACE MACRO cart_signal(history) AS TABLE
SELECT *, in_session / greatest(session_items, 1) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE cart_signal IS
'Items similar to those in the session or cart. Its items have equal weight, and older items have none.
Signal: through=neighbors, needs=sessions, offered=sessions.';
